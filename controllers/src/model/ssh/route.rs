//! The settings of each hop on the way to a host.

use std::path::PathBuf;

use super::jump::Jump;
use super::options::{Destination, Options};
use super::settings::{
    Agent, AgentSocket, Algorithms, DEFAULT_PORT, Family, Keys, Settings, Trust,
};
use super::tokens::Tokens;
use crate::model::host::SshAccess;

const DEFAULT_USER: &str = "root";
const USUAL_KEYS: [&str; 3] = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
const USUAL_KNOWN_HOSTS: [&str; 2] = ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"];
const MOST_JUMPS: usize = 8;

/// Who runs adm, and where.
#[derive(Clone, Debug)]
pub struct Client {
    pub user: String,
    pub home: PathBuf,
    /// What relative paths in the manifests are relative to.
    pub folder: PathBuf,
    pub system_config_file: PathBuf,
    /// Reads the environment.
    pub variable: fn(&str) -> Option<String>,
}

pub enum ConfigFiles {
    /// The user's and the system's, where they exist.
    Usual([PathBuf; 2]),
    /// As with `ssh -F`.
    Only(PathBuf),
    None,
}

/// Asks OpenSSH about one hop.
type Ask<'a> = &'a dyn Fn(&Destination) -> Result<Options, String>;

struct Hop<'a> {
    destination: Destination<'a>,
    /// They outrank the client configuration.
    jumps: Option<&'a [Jump]>,
    /// How many hops lie beyond it.
    depth: usize,
}

impl Client {
    pub fn config_files(&self, access: &SshAccess) -> ConfigFiles {
        match access.config_file.as_deref() {
            Some("none") => ConfigFiles::None,
            Some(path) => ConfigFiles::Only(self.path(path)),
            None => {
                ConfigFiles::Usual([self.path("~/.ssh/config"), self.system_config_file.clone()])
            }
        }
    }

    pub fn route(&self, access: &SshAccess, ask: Ask) -> Result<Settings, String> {
        let (name, user) = (&access.hostname, access.user.as_deref());
        let destination = Destination {
            name,
            user,
            port: access.port,
            default_user: DEFAULT_USER,
        };
        self.settings(
            &Hop {
                destination,
                jumps: access.proxy_jump.as_deref(),
                depth: 0,
            },
            access,
            ask,
        )
    }

    fn path(&self, written: &str) -> PathBuf {
        written
            .strip_prefix("~/")
            .map_or_else(|| self.folder.join(written), |rest| self.home.join(rest))
    }

    /// Fills in each `${NAME}` that is set.
    fn with_variables(&self, text: &str) -> String {
        let mut pieces = text.split("${");
        let first = pieces.next().unwrap_or_default().to_owned();
        let filled = |piece: &str| {
            piece
                .split_once('}')
                .and_then(|(name, rest)| Some((self.variable)(name)? + rest))
        };
        pieces.fold(first, |text, piece| {
            text + &filled(piece).unwrap_or_else(|| format!("${{{piece}"))
        })
    }

    fn settings(&self, hop: &Hop, access: &SshAccess, ask: Ask) -> Result<Settings, String> {
        let wanted = &hop.destination;
        wanted.check()?;
        if hop.depth > MOST_JUMPS {
            let name = wanted.name;
            return Err(format!(
                "over {MOST_JUMPS} jump hosts, or a circle of them; give {name} `ProxyJump none`"
            ));
        }
        let options = ask(wanted)?;
        let hostname = options.get("HostName").unwrap_or(wanted.name);
        let port = wanted
            .port
            .or(options.get("Port").and_then(|port| port.parse().ok()))
            .unwrap_or(DEFAULT_PORT);
        let user = wanted
            .user
            .or(options.get("User"))
            .unwrap_or(wanted.default_user);
        let alias = options.given("HostKeyAlias");
        let home = self.home.to_string_lossy();
        let port_text = port.to_string();
        let tokens = Tokens(&[
            ('d', &home),
            ('h', hostname),
            ('k', alias.unwrap_or(wanted.name)),
            ('n', wanted.name),
            ('p', &port_text),
            ('r', user),
            ('u', &self.user),
        ]);
        let expand = |written: &str| tokens.expand(&self.with_variables(written));
        let file = |written: &str| self.path(&expand(written));

        let jumps = match (hop.jumps, options.given("ProxyJump")) {
            (Some(jumps), _) => jumps.to_vec(),
            (None, Some(chain)) => Jump::chain(&tokens.expand(chain))?,
            (None, None) => Vec::new(),
        };
        let proxy_command = if hop.jumps.is_none() {
            options.given("ProxyCommand")
        } else {
            None
        };
        if proxy_command.is_some() && options.is("ProxyUseFdpass", &["yes"]) {
            return Err("adm cannot follow `ProxyUseFdpass`".into());
        }
        require_keys_allowed(&options)?;
        let command = shell_words::split(options.given("KnownHostsCommand").unwrap_or_default());
        let command = command.map_err(|_| "`KnownHostsCommand` has an unclosed quote")?;
        let (known_hosts_file, other_known_hosts_files) = self.known_hosts_files(access, &options);
        let accepts_new = options.is("StrictHostKeyChecking", &["accept-new", "false"]);
        Ok(Settings {
            hostname: hostname.into(),
            port,
            family: match options.get("AddressFamily") {
                Some("inet") => Family::Ipv4,
                Some("inet6") => Family::Ipv6,
                _ => Family::Any,
            },
            user: user.into(),
            keys: self.keys(hop, access, &options, &file),
            certificates: options.all("CertificateFile").map(file).collect(),
            agent_socket: self.agent_socket(&options),
            known_hosts_file,
            other_known_hosts_files,
            accept_new_host_keys: access.accept_new_host_keys.unwrap_or(accepts_new),
            trust: Trust {
                alias: alias.map(Into::into),
                command: command.iter().map(|word| expand(word)).collect(),
                revoked_keys_file: options.given("RevokedHostKeys").map(file),
                checks_address: options.is("CheckHostIP", &["yes"]),
            },
            algorithms: algorithms(&options),
            jump: self.last_jump(hop, &jumps, access, ask)?.map(Box::new),
            proxy_command: proxy_command.map(|command| tokens.expand(command)),
            origin: options
                .blocks
                .iter()
                .cloned()
                .chain(options.unfollowed())
                .collect(),
        })
    }

    fn last_jump(
        &self,
        hop: &Hop,
        jumps: &[Jump],
        access: &SshAccess,
        ask: Ask,
    ) -> Result<Option<Settings>, String> {
        let Some((last, earlier)) = jumps.split_last() else {
            return Ok(None);
        };
        // ssh logs in to a jump host under the local name, and a config file counts on that.
        let default_user = match &access.user {
            Some(user) if access.proxy_jump.is_some() => user,
            _ => &self.user,
        };
        let destination = Destination {
            name: &last.host,
            user: last.user.as_deref(),
            port: last.port,
            default_user,
        };
        let jumps = Some(earlier).filter(|earlier| !earlier.is_empty());
        self.settings(
            &Hop {
                destination,
                jumps,
                depth: hop.depth + 1,
            },
            access,
            ask,
        )
        .map(Some)
    }

    fn keys(
        &self,
        hop: &Hop,
        access: &SshAccess,
        options: &Options,
        file: &dyn Fn(&str) -> PathBuf,
    ) -> Keys {
        let listed = options
            .all("IdentityFile")
            .filter(|name| *name != "none")
            .map(file);
        let usual = USUAL_KEYS.map(|name| self.path(name));
        let agent = |turn| {
            if options.is("IdentitiesOnly", &["yes"]) {
                Agent::Never
            } else {
                turn
            }
        };
        match access.key_file.as_deref().map(|name| self.path(name)) {
            Some(key) if hop.depth == 0 => Keys::Only(key),
            _ if options.get("IdentityFile").is_some() => {
                Keys::Any(listed.collect(), agent(Agent::Last))
            }
            Some(key) => Keys::Any([key].into_iter().chain(usual).collect(), agent(Agent::Last)),
            None => Keys::Any(usual.into(), agent(Agent::First)),
        }
    }

    fn agent_socket(&self, options: &Options) -> AgentSocket {
        match options.get("IdentityAgent") {
            None | Some("SSH_AUTH_SOCK") => AgentSocket::Usual,
            Some("none") => AgentSocket::Off,
            Some(socket) => match socket.strip_prefix('$') {
                Some(name) => (self.variable)(name)
                    .map_or(AgentSocket::Off, |path| AgentSocket::At(path.into())),
                None => AgentSocket::At(self.path(socket)),
            },
        }
    }

    /// The one that takes new keys, and the others.
    fn known_hosts_files(&self, access: &SshAccess, options: &Options) -> (PathBuf, Vec<PathBuf>) {
        let own = match (
            &access.known_hosts_file,
            options.files("UserKnownHostsFile"),
        ) {
            (Some(name), _) => vec![name.clone()],
            (None, listed) if listed.is_empty() => USUAL_KNOWN_HOSTS.map(Into::into).into(),
            (None, listed) => listed,
        };
        let path = |name: String| {
            if name == "none" {
                "/dev/null".into()
            } else {
                self.path(&name)
            }
        };
        let mut files = own
            .into_iter()
            .chain(options.files("GlobalKnownHostsFile"))
            .map(path);
        (files.next().unwrap_or_default(), files.collect())
    }
}

fn require_keys_allowed(options: &Options) -> Result<(), String> {
    if options.is("PubkeyAuthentication", &["false"]) {
        return Err("`PubkeyAuthentication` is off, and adm logs in only with keys".into());
    }
    match options.list("PreferredAuthentications") {
        Some(methods) if !methods.iter().any(|method| method == "publickey") => Err(
            "`PreferredAuthentications` leaves out `publickey`, and adm logs in only with keys"
                .into(),
        ),
        _ => Ok(()),
    }
}

fn algorithms(options: &Options) -> Algorithms {
    Algorithms {
        ciphers: options.list("Ciphers"),
        key_exchanges: options.list("KexAlgorithms"),
        macs: options.list("MACs"),
        host_keys: options.list("HostKeyAlgorithms"),
        // It had the second name before OpenSSH 8.5.
        user_keys: options
            .list("PubkeyAcceptedAlgorithms")
            .or(options.list("PubkeyAcceptedKeyTypes")),
        authority_signatures: options.list("CASignatureAlgorithms"),
        least_rsa_bits: options
            .get("RequiredRSASize")
            .and_then(|bits| bits.parse().ok())
            .unwrap_or(0),
    }
}
