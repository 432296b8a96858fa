//! A private sshd, its keys, and servers to reach through it.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use adm::ssh::{Channel, Client, Connection, Error, Keys, Pool, Remote, Settings, this_client};
use adm_controllers::model::host::SshAccess;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;

pub const KEY_TYPES: [&str; 3] = ["ed25519", "ecdsa", "rsa"];
/// Turns a hang into a failure; it is no measure of speed.
const PATIENCE: Duration = Duration::from_secs(60);

/// A child that is killed, with all that it started, on drop.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        signal("KILL", &descendants(self.0.id()));
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn children(parent: u32) -> Vec<u32> {
    let mut command = Command::new("pgrep");
    let listing = command.args(["-P", &parent.to_string()]).output().unwrap();
    let listing = String::from_utf8(listing.stdout).unwrap();
    listing.lines().map(|id| id.parse().unwrap()).collect()
}

fn descendants(parent: u32) -> Vec<u32> {
    let with_descendants = |child| [vec![child], descendants(child)].concat();
    children(parent)
        .into_iter()
        .flat_map(with_descendants)
        .collect()
}

fn signal(name: &str, processes: &[u32]) {
    let ids = processes.iter().map(u32::to_string);
    let mut kill = Command::new("kill");
    kill.args(["-s", name]).args(ids).output().unwrap();
}

pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn generate_key(path: &Path, key_type: &str, options: &[&str]) {
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-q", "-N", "", "-C", "", "-t", key_type]);
    if key_type == "rsa" {
        keygen.args(["-b", "2048"]);
    }
    stdout_of(keygen.args(options).arg("-f").arg(path));
}

/// `type base64`
pub fn public_half(key: &Path) -> String {
    let text = fs::read_to_string(key.with_added_extension("pub")).unwrap();
    text.trim().to_owned()
}

pub fn fingerprint(key: &Path) -> String {
    let line = stdout_of(Command::new("ssh-keygen").arg("-lf").arg(key));
    line.split(' ').nth(1).unwrap().to_owned()
}

fn free_address() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap()
}

pub async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub async fn without_hanging<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap()
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

pub async fn log_in(settings: Settings) -> Result<(), Error> {
    let output = without_hanging(Connection::new(settings).run("echo in", b"")).await?;
    assert_eq!(output.stdout, b"in\n");
    Ok(())
}

/// Its socket is `agent` in the sshd's folder.
pub async fn start_agent(sshd: &Sshd) -> Process {
    let socket = sshd.path("agent");
    let mut agent = Command::new("ssh-agent");
    agent.arg("-Da").arg(&socket).stdout(Stdio::null());
    let agent = Process(agent.spawn().unwrap());
    eventually("the agent listens", || {
        std::os::unix::net::UnixStream::connect(&socket).is_ok()
    })
    .await;
    agent
}

pub fn ssh_add(sshd: &Sshd, argument: impl AsRef<std::ffi::OsStr>) {
    let mut command = Command::new("ssh-add");
    stdout_of(
        command
            .env("SSH_AUTH_SOCK", sshd.path("agent"))
            .arg(argument),
    );
}

pub async fn ping(channel: &mut Channel) {
    channel.write_all(b"ping").await.unwrap();
    let mut answer = [0; 4];
    without_hanging(channel.read_exact(&mut answer))
        .await
        .unwrap();
    assert_eq!(&answer, b"ping");
}

pub struct Sshd {
    process: Process,
    folder: TempDir,
    pub port: u16,
}

impl Sshd {
    pub async fn start(config: &str) -> Self {
        Self::with_host_keys(&["ed25519"], config).await
    }

    /// Host keys are the files `host_<type>`; the last is recorded in `known_hosts`.
    pub async fn with_host_keys(key_types: &[&str], config: &str) -> Self {
        fs::create_dir_all("/run/sshd").unwrap();
        let folder = TempDir::new().unwrap();
        let root = folder.path().display();
        let port = free_address().port();
        let mut config = format!(
            "{config}\nListenAddress 127.0.0.1:{port}\nPidFile none\nStrictModes no\n\
             AuthorizedKeysFile {root}/authorized_keys\nAuthenticationMethods publickey\n\
             PermitUserRC no\nSetEnv HOME={root}\n"
        );
        // Unlike other options, a later MaxStartups replaces an earlier one.
        if !config.contains("MaxStartups") {
            config += "MaxStartups 100\n";
        }
        for key_type in key_types {
            let key = folder.path().join(format!("host_{key_type}"));
            generate_key(&key, key_type, &[]);
            config += &format!("HostKey {}\n", key.display());
            let entry = format!("[127.0.0.1]:{port} {}\n", public_half(&key));
            fs::write(folder.path().join("known_hosts"), entry).unwrap();
        }
        fs::write(folder.path().join("config"), config).unwrap();
        let child = Command::new("/usr/sbin/sshd")
            .args(["-D", "-f", &format!("{root}/config")])
            .args(["-E", &format!("{root}/log")])
            .stdin(Stdio::null())
            .spawn();
        let process = Process(child.unwrap());
        let mut sshd = Self {
            process,
            folder,
            port,
        };
        sshd.authorized_key("user", "ed25519", &[]);
        eventually("sshd listens", || {
            let exit = sshd.process.0.try_wait().unwrap();
            assert!(exit.is_none(), "sshd exited: {}", sshd.log());
            sshd.log().contains("Server listening")
        })
        .await;
        sshd
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn authorized_key(&self, name: &str, key_type: &str, options: &[&str]) -> PathBuf {
        let (key, list) = (self.path(name), self.path("authorized_keys"));
        generate_key(&key, key_type, options);
        let others = fs::read_to_string(&list).unwrap_or_default();
        fs::write(list, format!("{others}{}\n", public_half(&key))).unwrap();
        key
    }

    pub fn settings(&self) -> Settings {
        settings(self.folder.path(), self.port)
    }

    pub fn connection(&self) -> Connection {
        Connection::new(self.settings())
    }

    /// This sshd as a manifest would give it, after `edit`. The home directory is the fixture's folder.
    pub fn remote(&self, edit: impl FnOnce(&mut SshAccess), hostname: &str) -> Remote {
        let mut access = SshAccess {
            port: Some(self.port),
            key_file: Some("user".into()),
            known_hosts_file: Some("known_hosts".into()),
            ..SshAccess::default()
        };
        edit(&mut access);
        let access = SshAccess {
            hostname: hostname.into(),
            ..access
        };
        Remote::new(
            Arc::new(access),
            client(self.folder.path()),
            Pool::default(),
        )
    }

    /// Has it read its config and its keys again.
    pub async fn reload(&self) {
        let starts = || self.log().matches("Server listening").count();
        let before = starts();
        signal("HUP", &[self.process.0.id()]);
        eventually("sshd listens again", || starts() > before).await;
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn logins(&self) -> usize {
        self.log().matches("Accepted publickey").count()
    }

    pub fn connections(&self) -> usize {
        children(self.process.0.id()).len()
    }

    /// Signals the processes that serve connections, and not the listener.
    pub fn signal_connections(&self, name: &str) {
        signal(name, &descendants(self.process.0.id()));
    }

    pub fn listen(&self, name: &str) -> (UnixListener, String) {
        let path = self.path(name);
        let listener = UnixListener::bind(&path).unwrap();
        (listener, path.display().to_string())
    }

    /// Returns the path of a socket that sends back what it is sent.
    pub fn echo_socket(&self) -> String {
        let (listener, path) = self.listen("echo");
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (mut input, mut output) = stream.into_split();
                tokio::spawn(async move { tokio::io::copy(&mut input, &mut output).await });
            }
        });
        path
    }
}

pub fn client(home: &Path) -> Client {
    Client {
        user: "root".into(),
        home: home.into(),
        system_config_file: home.join("ssh_config"),
        ..this_client(home.into())
    }
}

pub fn settings(folder: &Path, port: u16) -> Settings {
    Settings {
        hostname: "127.0.0.1".into(),
        port,
        user: "root".into(),
        keys: Keys::Only(folder.join("user")),
        known_hosts_file: folder.join("known_hosts"),
        other_known_hosts_files: Vec::new(),
        accept_new_host_keys: false,
        family: Default::default(),
        certificates: Vec::new(),
        agent_socket: Default::default(),
        trust: Default::default(),
        algorithms: Default::default(),
        jump: None,
        proxy_command: None,
        origin: Vec::new(),
    }
}
