//! How to reach and trust one sshd.

use std::path::PathBuf;

pub const DEFAULT_PORT: u16 = 22;

/// Equal settings can share a connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub hostname: String,
    pub port: u16,
    pub family: Family,
    pub user: String,
    pub keys: Keys,
    /// Besides those that lie next to a key.
    pub certificates: Vec<PathBuf>,
    pub agent_socket: AgentSocket,
    /// Where new keys are recorded.
    pub known_hosts_file: PathBuf,
    pub other_known_hosts_files: Vec<PathBuf>,
    /// Records the key of an unknown host. A changed key is refused all the same.
    pub accept_new_host_keys: bool,
    pub trust: Trust,
    pub algorithms: Algorithms,
    /// The hop before this one.
    pub jump: Option<Box<Settings>>,
    /// A shell command whose input and output lead to the sshd.
    pub proxy_command: Option<String>,
    /// What of the client configuration concerns it, for messages.
    pub origin: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Family {
    #[default]
    Any,
    Ipv4,
    Ipv6,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Keys {
    /// This one, which must be usable.
    Only(PathBuf),
    /// Those of these that exist.
    Any(Vec<PathBuf>, Agent),
}

/// When the agent's keys are offered, besides those that stand for an encrypted file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Agent {
    First,
    Last,
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum AgentSocket {
    /// The one in `SSH_AUTH_SOCK`.
    #[default]
    Usual,
    At(PathBuf),
    Off,
}

/// What has a say about a host's key, besides the known_hosts files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trust {
    /// The name to look it up under.
    pub alias: Option<String>,
    /// A program and its arguments, with the tokens about the key left in. It prints more known hosts.
    pub command: Vec<String>,
    pub revoked_keys_file: Option<PathBuf>,
    /// A key that is recorded for its address must agree.
    pub checks_address: bool,
}

/// What the client configuration allows. `None` leaves the choice to adm.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Algorithms {
    pub ciphers: Option<Vec<String>>,
    pub key_exchanges: Option<Vec<String>>,
    pub macs: Option<Vec<String>>,
    pub host_keys: Option<Vec<String>>,
    pub user_keys: Option<Vec<String>>,
    pub authority_signatures: Option<Vec<String>>,
    pub least_rsa_bits: usize,
}

impl Settings {
    /// The host as messages spell it: `name`, or `[name]:port`.
    pub fn host(&self) -> String {
        let name = self.hostname.to_ascii_lowercase();
        match self.port {
            DEFAULT_PORT => name,
            port => format!("[{name}]:{port}"),
        }
    }

    /// The host as known_hosts spells it.
    pub fn known_as(&self) -> String {
        self.trust
            .alias
            .as_ref()
            .map_or_else(|| self.host(), |alias| alias.to_ascii_lowercase())
    }

    /// The host as its certificate spells it.
    pub fn principal(&self) -> String {
        self.trust
            .alias
            .as_ref()
            .unwrap_or(&self.hostname)
            .to_ascii_lowercase()
    }
}
