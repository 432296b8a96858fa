//! Runs the user's `git`, with their credentials and settings, but with no prompt and no hook, and not for ever.

use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const MAX_COMPLAINT_BYTES: u64 = 64 << 10;

/// These would send Git to the repository from which adm happened to be started.
const FOREIGN_VARIABLES: [&str; 8] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// With `force`, ssh puts every question to the askpass program, not to the terminal; and `false` answers none.
const NO_PROMPTS: [(&str, &str); 4] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("SSH_ASKPASS", "false"),
];

const SETTINGS: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.symlinks=true",
    "submodule.recurse=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
];

/// Its text may hold credentials.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run `git`: {0}")]
    NoGit(io::Error),
    #[error("{}", if complaint.is_empty() { format!("git ended with {status}") } else { complaint.clone() })]
    Failed {
        status: ExitStatus,
        complaint: String,
    },
    #[error("git did not finish within {}", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("git printed more than {} MiB", MAX_OUTPUT_BYTES >> 20)]
    TooMuch,
    #[error("cannot keep the repository's files in the state directory: {0}")]
    Files(#[from] io::Error),
}

pub struct Git(Command);

/// Git with the ssh and helpers that it has started. They are all killed unless it has ended by itself.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self
            .0
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
        {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

impl Git {
    /// No other repository is looked for, even if this one does not exist.
    pub fn within(repository: &Path) -> Self {
        let mut command = Command::new("git");
        for name in FOREIGN_VARIABLES {
            command.env_remove(name);
        }
        command
            .env("GIT_DIR", repository)
            .envs(NO_PROMPTS)
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        Self(command)
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Gives stdout. Safe to cancel.
    pub async fn run(mut self, deadline: Duration) -> Result<Vec<u8>, Error> {
        // Not a pipe, which a connection that ssh leaves open for sharing would keep from ending.
        let mut stderr = tempfile::tempfile()?;
        let mut group = Group(
            self.0
                .stderr(stderr.try_clone()?)
                .spawn()
                .map_err(Error::NoGit)?,
        );
        let mut output = Vec::new();
        let running = async {
            if let Some(stdout) = group.0.stdout.take() {
                stdout
                    .take(MAX_OUTPUT_BYTES + 1)
                    .read_to_end(&mut output)
                    .await?;
            }
            if output.len() as u64 > MAX_OUTPUT_BYTES {
                Err(Error::TooMuch)
            } else {
                Ok(group.0.wait().await?)
            }
        };
        let status = tokio::time::timeout(deadline, running)
            .await
            .map_err(|_| Error::TimedOut(deadline))??;
        if status.success() {
            return Ok(output);
        }
        let mut complaint = Vec::new();
        stderr.rewind()?;
        stderr
            .take(MAX_COMPLAINT_BYTES)
            .read_to_end(&mut complaint)?;
        let complaint = String::from_utf8_lossy(&complaint);
        let lines = complaint
            .lines()
            .filter(|line| !line.contains("askpass response from 'false'"));
        Err(Error::Failed {
            status,
            complaint: lines.collect::<Vec<_>>().join("\n"),
        })
    }

    pub async fn text(self, deadline: Duration) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.run(deadline).await?)
            .trim_end()
            .into())
    }
}

/// Makes what a commit or a server says fit to show: one line of bounded length, with no control characters.
pub fn one_line(text: &str, most_bytes: usize) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    let line = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    if line.len() > most_bytes {
        format!("{}…", &line[..line.floor_char_boundary(most_bytes)])
    } else {
        line
    }
}
