//! Opening one channel. libssh2 keeps that state in the session, so opens run one at a time and
//! none can be given up half way.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use async_ssh2_lite::ssh2::{self, Session};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::error::{CONNECT_FAILED, PROHIBITED};
use super::{Channel, Error};

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a silent host behind a jump host may keep the other hosts from connecting.
const ONWARD_TURN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Target {
    Unix(String),
    Tcp(SocketAddr),
    /// The next sshd, from a jump host.
    Onward(String, u16),
    Command(String),
    /// A command that carries a stream, and so may never end.
    Relay(String),
    /// A channel type that no server has; its refusal is a sign of life.
    Probe,
}

impl Target {
    /// Whether it counts against sshd's MaxSessions.
    pub fn is_session(&self) -> bool {
        matches!(self, Self::Command(_) | Self::Relay(_))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(formatter, "the socket {path}"),
            Self::Tcp(address) => write!(formatter, "a connection to {address}"),
            Self::Onward(hostname, port) => write!(formatter, "a connection to {hostname}:{port}"),
            Self::Command(_) | Self::Relay(_) => formatter.write_str("a session for a command"),
            Self::Probe => formatter.write_str("a probe"),
        }
    }
}

/// Dropped without an answer, it tells the caller that a new connection may be asked instead.
pub type Reply = oneshot::Sender<Result<Channel, Error>>;

pub struct Opening {
    pub target: Target,
    pub reply: Option<Reply>,
    /// Set once the host has opened the channel, which a command then still has to start on.
    pub channel: Option<ssh2::Channel>,
    /// `None` once it has passed.
    pub deadline: Option<Instant>,
    /// When later opens stop waiting for this one.
    pub turn_ends: Option<Instant>,
}

impl Opening {
    pub fn new(target: Target, reply: Option<Reply>) -> Self {
        let turn_ends = matches!(target, Target::Onward(..)).then(|| Instant::now() + ONWARD_TURN);
        Self {
            target,
            reply,
            turn_ends,
            channel: None,
            deadline: Some(Instant::now() + OPEN_TIMEOUT),
        }
    }

    pub fn is_awaited(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| !reply.is_closed())
    }

    /// To be repeated for as long as it would block.
    pub fn advance(&mut self, session: &Session) -> Result<(), ssh2::Error> {
        if self.channel.is_none() {
            self.channel = Some(match &self.target {
                Target::Unix(path) => session.channel_direct_streamlocal(path, None),
                Target::Tcp(address) => {
                    session.channel_direct_tcpip(&address.ip().to_string(), address.port(), None)
                }
                Target::Onward(hostname, port) => {
                    session.channel_direct_tcpip(hostname, *port, None)
                }
                Target::Command(_) | Target::Relay(_) => session.channel_session(),
                Target::Probe => session.channel_open("keepalive@adm.invalid", 0, 32_768, None),
            }?);
            if !self.is_awaited() {
                return Ok(());
            }
        }
        match (&self.target, &mut self.channel) {
            (Target::Command(command) | Target::Relay(command), Some(channel)) => {
                channel.exec(command)
            }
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
        let cause = error.message().to_lowercase();
        let advice = match self.target {
            // sshd gives the same reason for a socket that is missing and for one that it may not forward.
            Target::Unix(_) => {
                "check that it exists, that the user may use it, and that sshd has \
                 AllowStreamLocalForwarding and AllowTcpForwarding on"
            }
            Target::Tcp(_) | Target::Onward(..) if cause.contains(PROHIBITED) => {
                "check that sshd has AllowTcpForwarding on, and that PermitOpen allows it"
            }
            Target::Tcp(_) if cause.contains(CONNECT_FAILED) => return Error::PortClosed,
            Target::Tcp(_) | Target::Onward(..) => {
                "check the address, and that something listens there"
            }
            Target::Command(_) | Target::Relay(_) | Target::Probe => "check sshd's MaxSessions",
        };
        Error::ChannelRefused {
            host: host.to_owned(),
            target: self.target.to_string(),
            cause,
            advice,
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
