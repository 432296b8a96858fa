//! Opening one channel. libssh2 keeps that state in the session, so opens run one at a time and
//! none can be given up half way.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use async_ssh2_lite::ssh2::{self, Session};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Channel, Error};

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Target {
    Unix(String),
    Tcp(SocketAddr),
    Command(String),
    /// A channel type that no server has; its refusal is a sign of life.
    Probe,
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(formatter, "the socket {path}"),
            Self::Tcp(address) => write!(formatter, "a connection to {address}"),
            Self::Command(_) => formatter.write_str("a session for a command"),
            Self::Probe => formatter.write_str("a probe"),
        }
    }
}

/// Dropped without an answer, it tells the caller that a new connection may be asked instead.
pub type Reply = oneshot::Sender<Result<Channel, Error>>;

pub struct Opening {
    target: Target,
    reply: Option<Reply>,
    /// Set once the host has opened the channel, which a command then still has to start on.
    pub channel: Option<ssh2::Channel>,
    /// `None` once it has passed.
    pub deadline: Option<Instant>,
}

impl Opening {
    pub fn new(target: Target, reply: Option<Reply>) -> Self {
        Self { target, reply, channel: None, deadline: Some(Instant::now() + OPEN_TIMEOUT) }
    }

    pub fn is_command(&self) -> bool {
        matches!(self.target, Target::Command(_))
    }

    pub fn is_awaited(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| !reply.is_closed())
    }

    /// To be repeated for as long as it would block.
    pub fn advance(&mut self, session: &Session) -> Result<(), ssh2::Error> {
        if self.channel.is_none() {
            self.channel = Some(match &self.target {
                Target::Unix(path) => session.channel_direct_streamlocal(path, None),
                Target::Tcp(address) => session.channel_direct_tcpip(&address.ip().to_string(), address.port(), None),
                Target::Command(_) => session.channel_session(),
                Target::Probe => session.channel_open("keepalive@adm.invalid", 0, 32_768, None),
            }?);
            if !self.is_awaited() {
                return Ok(());
            }
        }
        match (&self.target, &mut self.channel) {
            (Target::Command(command), Some(channel)) => channel.exec(command),
            _ => Ok(()),
        }
    }

    pub fn answer(&mut self, outcome: Result<Channel, Error>) {
        if let Some(reply) = self.reply.take() {
            // A channel that nobody takes is dropped, and so closed.
            drop(reply.send(outcome));
        }
    }

    pub fn refusal(&self, host: &str, error: &ssh2::Error) -> Error {
        Error::ChannelRefused {
            host: host.to_owned(),
            target: self.target.to_string(),
            cause: error.message().to_lowercase(),
            advice: match self.target {
                Target::Unix(_) => {
                    "check that it exists, that the user may use it, and that sshd has \
                     AllowStreamLocalForwarding and AllowTcpForwarding on"
                }
                Target::Tcp(_) => "check that something listens there and that sshd has AllowTcpForwarding on",
                Target::Command(_) | Target::Probe => "check sshd's MaxSessions",
            },
        }
    }

    pub fn time_out(&mut self, host: &str) {
        self.deadline = None;
        self.answer(Err(Error::OpenTimedOut {
            host: host.to_owned(),
            target: self.target.to_string(),
            seconds: OPEN_TIMEOUT.as_secs(),
        }));
    }

    /// A command that may have started must not be tried again; anything else may.
    pub fn fail(&mut self, error: &Error) {
        if self.channel.is_some() {
            self.answer(Err(error.clone()));
        }
    }
}
