//! Where to connect, and as whom.

use std::path::PathBuf;

const DEFAULT_PORT: u16 = 22;

/// How to reach and trust one host. `~/.ssh/config` is not read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub hostname: String,
    pub port: u16,
    pub user: String,
    /// An absolute path. If the key is encrypted, the agent must hold it.
    ///
    /// `None` tries the agent's keys, then `~/.ssh/id_ed25519`, `id_ecdsa` and `id_rsa`.
    pub key_file: Option<PathBuf>,
    pub known_hosts_file: PathBuf,
    /// Records the key of an unknown host. A changed key is refused all the same.
    pub accept_new_host_keys: bool,
}

impl Settings {
    /// The host as known_hosts and messages spell it: `name`, or `[name]:port`.
    pub(super) fn host(&self) -> String {
        let name = self.hostname.to_ascii_lowercase();
        match self.port {
            DEFAULT_PORT => name,
            port => format!("[{name}]:{port}"),
        }
    }
}
