//! The settings of each hop on the way to a host.

use std::path::PathBuf;

use super::config::{Config, Proxy};
use super::entry::Entry;
use super::jump::Jump;
use crate::host::SshAccess;

pub const DEFAULT_PORT: u16 = 22;
const DEFAULT_USER: &str = "root";
const USUAL_KEYS: [&str; 3] = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
const MOST_JUMPS: usize = 8;

/// How to reach and trust one sshd. Equal settings can share a connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub hostname: String,
    pub port: u16,
    pub user: String,
    pub keys: Keys,
    /// Where new keys are recorded.
    pub known_hosts_file: PathBuf,
    pub other_known_hosts_files: Vec<PathBuf>,
    /// Records the key of an unknown host. A changed key is refused all the same.
    pub accept_new_host_keys: bool,
    /// The hop before this one.
    pub jump: Option<Box<Settings>>,
    /// The blocks of the client configuration that concern it, for messages.
    pub origin: Vec<String>,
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

impl Settings {
    /// The host as known_hosts and messages spell it: `name`, or `[name]:port`.
    pub fn host(&self) -> String {
        let name = self.hostname.to_ascii_lowercase();
        match self.port {
            DEFAULT_PORT => name,
            port => format!("[{name}]:{port}"),
        }
    }
}

/// Who runs adm, and where.
#[derive(Clone, Debug)]
pub struct Client {
    pub user: String,
    pub home: PathBuf,
    /// What relative paths in the manifests are relative to.
    pub folder: PathBuf,
}

pub struct ConfigFile {
    pub path: PathBuf,
    pub must_exist: bool,
}

/// One hop, with what outranks the client configuration for it.
struct Wanted<'a> {
    name: &'a str,
    user: Option<&'a str>,
    port: Option<u16>,
    default_user: &'a str,
    jumps: Option<&'a [Jump]>,
    /// How many hops lie beyond it.
    depth: usize,
}

impl Client {
    pub fn config_file(&self, access: &SshAccess) -> Option<ConfigFile> {
        match access.config_file.as_deref() {
            Some("none") => None,
            Some(path) => Some(ConfigFile { path: self.path(path), must_exist: true }),
            None => Some(ConfigFile { path: self.path("~/.ssh/config"), must_exist: false }),
        }
    }

    pub fn route(&self, access: &SshAccess, config: &Config) -> Result<Settings, String> {
        let wanted = Wanted {
            name: &access.hostname,
            user: access.user.as_deref(),
            port: access.port,
            default_user: DEFAULT_USER,
            jumps: access.proxy_jump.as_deref(),
            depth: 0,
        };
        self.hop(&wanted, access, config)
    }

    fn path(&self, written: &str) -> PathBuf {
        written.strip_prefix("~/").map_or_else(|| self.folder.join(written), |rest| self.home.join(rest))
    }

    fn hop(&self, wanted: &Wanted, access: &SshAccess, config: &Config) -> Result<Settings, String> {
        let entry = Entry::find(config, wanted.name, wanted.user, &self.user);
        let hostname = entry.hostname();
        let port = wanted.port.or(entry.port).unwrap_or(DEFAULT_PORT);
        let user = entry.user.unwrap_or(wanted.default_user);
        let (home, port_text) = (self.home.to_string_lossy(), port.to_string());
        let tokens =
            [('h', &*hostname), ('n', wanted.name), ('p', &port_text), ('r', user), ('u', &self.user), ('d', &home)];
        let file = |written: &str| self.path(&expand(written, &tokens));

        let jumps = match (wanted.jumps, entry.proxy) {
            (Some(jumps), _) => jumps.to_vec(),
            (None, None | Some((Proxy::Direct, _))) => Vec::new(),
            (None, Some((Proxy::Jump(chain), at))) => {
                Jump::chain(&expand(chain, &tokens)).map_err(|cause| format!("{at}: {cause}"))?
            }
            (None, Some((Proxy::Command, at))) => {
                return Err(format!(
                    "{at}: adm runs no ProxyCommand; use ProxyJump there, or set `ssh.proxyJump` to a host or `none`"
                ));
            }
        };
        if wanted.depth > MOST_JUMPS {
            let name = wanted.name;
            return Err(format!("over {MOST_JUMPS} jump hosts, or a circle of them; give {name} `ProxyJump none`"));
        }
        let jump = jumps.split_last().map(|(last, earlier)| {
            // ssh logs in to a jump host under the local name, and a config file counts on that.
            let manifest_user = access.user.as_deref().filter(|_| access.proxy_jump.is_some());
            let before = Wanted {
                name: &last.host,
                user: last.user.as_deref(),
                port: last.port,
                default_user: manifest_user.unwrap_or(&self.user),
                jumps: Some(earlier).filter(|earlier| !earlier.is_empty()),
                depth: wanted.depth + 1,
            };
            self.hop(&before, access, config).map(Box::new)
        });

        let listed = entry.identity_files.iter().filter(|name| **name != "none").map(|name| file(name));
        let usual = USUAL_KEYS.map(|name| self.path(name));
        let agent = |turn| if entry.identities_only == Some(true) { Agent::Never } else { turn };
        let keys = match access.key_file.as_deref().map(|name| self.path(name)) {
            Some(key) if wanted.depth == 0 => Keys::Only(key),
            _ if !entry.identity_files.is_empty() => Keys::Any(listed.collect(), agent(Agent::Last)),
            Some(key) => Keys::Any([key].into_iter().chain(usual).collect(), agent(Agent::Last)),
            None => Keys::Any(usual.into(), agent(Agent::First)),
        };

        let known_hosts = |name: &String| if name == "none" { "/dev/null".into() } else { file(name) };
        let listed = entry.known_hosts_files.unwrap_or_default().iter().map(known_hosts);
        let mut known_hosts =
            access.known_hosts_file.as_ref().map_or_else(|| listed.collect(), |name| vec![self.path(name)]).into_iter();
        Ok(Settings {
            hostname: hostname.clone(),
            port,
            user: user.into(),
            keys,
            known_hosts_file: known_hosts.next().unwrap_or_else(|| self.path("~/.ssh/known_hosts")),
            other_known_hosts_files: known_hosts.collect(),
            accept_new_host_keys: access.accept_new_host_keys.or(entry.accept_new_host_keys).unwrap_or(false),
            jump: jump.transpose()?,
            origin: entry.origin,
        })
    }
}

/// Fills in `%` tokens. An unknown one stays, so that the message about that path shows it.
fn expand(text: &str, tokens: &[(char, &str)]) -> String {
    let mut expanded = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let token = tokens.iter().chain(&[('%', "%")]).find(|(name, _)| characters.peek() == Some(name));
        match token.filter(|_| character == '%') {
            Some((_, value)) => {
                expanded.push_str(value);
                characters.next();
            }
            None => expanded.push(character),
        }
    }
    expanded
}
