//! Linux namespaces that cannot outlive the process that made them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

const KINDS: [&str; 5] = ["--net", "--mount", "--uts", "--ipc", "--pid"];
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The first process inside exits when a pipe from us closes, even if we are killed. The kernel
/// then ends every other process inside and frees the mounts and network devices.
pub(crate) struct Namespaces {
    holder: Child,
    init_pid: u32,
}

impl Namespaces {
    pub fn create() -> Self {
        let mut holder = Command::new("unshare")
            .args(KINDS)
            .args(["--kill-child", "sh", "-c"])
            .arg(include_str!("../scripts/init.sh"))
            .env_clear()
            .env("PATH", PATH)
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("cannot run `unshare` (Debian package util-linux)");
        let mut line = String::new();
        BufReader::new(holder.stdout.take().expect("piped"))
            .read_line(&mut line)
            .expect("reading from `unshare`");
        let init_pid = line.trim().parse();
        let init_pid = init_pid.expect("cannot create namespaces; test hosts need root");
        Self { holder, init_pid }
    }

    /// Names these namespaces to `ip link set … netns`.
    pub fn pid(&self) -> String {
        self.init_pid.to_string()
    }

    /// `sh -e` inside, with none of our environment, such as proxies or `DOCKER_HOST`.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("nsenter");
        command
            .args(["--target", &self.pid()])
            .args(KINDS)
            .args(["sh", "-ec", script])
            .env_clear()
            .env("PATH", PATH)
            .env("HOME", "/root");
        command
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        // Waiting closes the pipe first, and returns when no process is left inside.
        let _ = self.holder.wait();
    }
}
