//! What can go wrong, worded for the user.

use std::net::SocketAddr;
use std::path::PathBuf;

/// libssh2 gives sshd's reason for refusing a channel only in words, and drops sshd's own text.
pub(super) const PROHIBITED: &str = "administratively prohibited";
pub(super) const CONNECT_FAILED: &str = "connect failed";

/// `Display` is the whole message: the host, the cause and, where known, how to mend it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot use the SSH config file for {host} (`ssh.configFile: none` ignores it): {cause}"
    )]
    UnusableConfig { host: String, cause: String },

    #[error("{cause} (SSH config: {})", origin.join(", "))]
    Configured {
        cause: Box<Error>,
        origin: Vec<String>,
    },

    #[error("on the way to {host} through the jump host {jump}: {cause}")]
    Jump {
        host: String,
        jump: String,
        cause: Box<Error>,
    },

    #[error(
        "cannot connect to {host} over SSH: {cause}; check the address, and that sshd is running \
         and reachable"
    )]
    Unreachable { host: String, cause: String },

    #[error("lost the SSH connection to {host}: {cause}")]
    ConnectionLost { host: String, cause: String },

    #[error(
        "the host key of {host} ({key}) is not in {file}; check the fingerprint and add the key, \
         for example by connecting once with ssh, or set `ssh.acceptNewHostKeys: true`"
    )]
    UnknownHostKey {
        host: String,
        key: String,
        file: PathBuf,
    },

    #[error(
        "the host key of {host} has changed: it offers {key}, but {file}:{line} records \
         {recorded}; someone may be intercepting the connection. If the host was reinstalled, \
         remove the old key with `ssh-keygen -R '{host}' -f '{file}'`"
    )]
    ChangedHostKey {
        host: String,
        key: String,
        recorded: String,
        file: PathBuf,
        line: usize,
    },

    #[error("the host key of {host} ({key}) is revoked by {file}:{line}; give the host a new key")]
    RevokedHostKey {
        host: String,
        key: String,
        file: PathBuf,
        line: usize,
    },

    #[error("the host key of {host} is refused: {cause}")]
    RefusedHostKey { host: String, cause: String },

    #[error(
        "cannot use {file} for the host key of {host}: {cause}; check its path and permissions"
    )]
    UnusableKnownHosts {
        host: String,
        file: PathBuf,
        cause: String,
    },

    #[error("cannot use the key {file} for {host}: {cause}; check that it is a readable SSH key")]
    UnusableKey {
        host: String,
        file: PathBuf,
        cause: String,
    },

    #[error(
        "cannot log in to {host} as {user}; tried {}. Name a key that is in that user's \
         authorized_keys, or load one with ssh-add",
        tried.join("; ")
    )]
    AuthenticationRefused {
        host: String,
        user: String,
        tried: Vec<String>,
    },

    #[error("{host} refused to open {target}: {cause}; {advice}")]
    ChannelRefused {
        host: String,
        target: String,
        cause: String,
        advice: &'static str,
    },

    /// Routine while a server starts. Callers name the address.
    #[error("connection refused")]
    PortClosed,

    #[error(
        "{user} cannot use `sudo -n` on {host}: {cause}; allow it with NOPASSWD, or set `ssh.sudo: false`"
    )]
    SudoRefused {
        host: String,
        user: String,
        cause: String,
    },

    #[error(
        "cannot reach Docker on {host}; tried {}. Docker must run, and the user must be root, in \
         Docker's group, or allowed sudo without a password",
        tried.join("; ")
    )]
    NoWayToDocker { host: String, tried: Vec<String> },

    #[error(
        "cannot connect from {host} to {address}: its sshd does not forward, and a relay there failed: {cause}"
    )]
    RelayFailed {
        host: String,
        address: SocketAddr,
        cause: String,
    },

    #[error("{host} did not open {target} within {seconds} s; check its load and its firewall")]
    OpenTimedOut {
        host: String,
        target: String,
        seconds: u64,
    },

    #[error("cannot send {what} to {host}: it has a NUL byte or is longer than {limit} bytes")]
    InvalidRequest {
        host: String,
        what: &'static str,
        limit: usize,
    },

    #[error("a command on {host} was killed or cut off before it reported an exit status")]
    CommandCutOff { host: String },

    #[error("a command on {host} printed more than {mebibytes} MiB")]
    OutputTooLarge { host: String, mebibytes: usize },
}

impl Error {
    /// Whether trying again is useless until someone mends settings, keys or trust.
    pub fn needs_person(&self) -> bool {
        match self {
            Self::Configured { cause, .. } => cause.needs_person(),
            Self::Jump { cause, .. } => cause.needs_person() || cause.is_prohibition(),
            Self::UnusableConfig { .. }
            | Self::SudoRefused { .. }
            | Self::UnknownHostKey { .. }
            | Self::ChangedHostKey { .. }
            | Self::RevokedHostKey { .. }
            | Self::RefusedHostKey { .. }
            | Self::UnusableKnownHosts { .. }
            | Self::UnusableKey { .. }
            | Self::AuthenticationRefused { .. } => true,
            Self::Unreachable { .. }
            | Self::ConnectionLost { .. }
            | Self::ChannelRefused { .. }
            | Self::PortClosed
            | Self::NoWayToDocker { .. }
            | Self::RelayFailed { .. }
            | Self::OpenTimedOut { .. }
            | Self::InvalidRequest { .. }
            | Self::CommandCutOff { .. }
            | Self::OutputTooLarge { .. } => false,
        }
    }

    /// Whether sshd refused a channel by its rules.
    pub(super) fn is_prohibition(&self) -> bool {
        matches!(self, Self::ChannelRefused { cause, .. } if cause.contains(PROHIBITED))
    }

    pub(super) fn unreachable(host: &str, cause: impl ToString) -> Self {
        Self::Unreachable {
            host: host.to_owned(),
            cause: cause.to_string(),
        }
    }

    pub(super) fn lost(host: &str, cause: impl ToString) -> Self {
        Self::ConnectionLost {
            host: host.to_owned(),
            cause: cause.to_string(),
        }
    }
}
