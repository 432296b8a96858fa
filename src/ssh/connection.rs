//! The handle that callers share.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{RwLock, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep};

use super::connect::Endpoint;
use super::multiplexer::{self, Request};
use super::opening::Target;
use super::{Channel, Error, Output, Pool, Settings, command};

/// Below sshd's stock MaxSessions of 10.
const CONCURRENT_COMMANDS: usize = 8;
/// How long a refused session is asked for again while no command of ours could explain it.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(6);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(10);
const LONGEST_RETRY_DELAY: Duration = Duration::from_millis(500);
/// A request has to fit in one packet.
const REQUEST_LIMIT: usize = 32_000;

/// A cheap handle to one host's SSH connection.
///
/// It connects on first use, and again on the next use after a break. The connection closes when
/// the last clone and the last channel are dropped. Every future may be dropped at any time.
#[derive(Clone, Debug)]
pub struct Connection(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    pub endpoint: Endpoint,
    requests: Mutex<Option<mpsc::UnboundedSender<Request>>>,
    command_slots: Semaphore,
    /// Each running command holds a read guard.
    running_commands: RwLock<()>,
}

impl Connection {
    /// One that shares nothing with others; see [`Pool`].
    pub fn new(settings: Settings) -> Self {
        Pool::default().connection(settings)
    }

    pub(super) fn to(endpoint: Endpoint) -> Self {
        Self(Arc::new(Shared {
            endpoint,
            requests: Mutex::new(None),
            command_slots: Semaphore::new(CONCURRENT_COMMANDS),
            running_commands: RwLock::new(()),
        }))
    }

    pub fn settings(&self) -> &Settings {
        &self.0.endpoint.settings
    }

    /// Connects to a Unix socket on the host.
    pub async fn open_unix(&self, path: &str) -> Result<Channel, Error> {
        self.check_sendable(path, "a socket path")?;
        self.open(&Target::Unix(path.to_owned())).await
    }

    /// Connects from the host to `address`.
    pub async fn open_tcp(&self, address: SocketAddr) -> Result<Channel, Error> {
        self.open(&Target::Tcp(address)).await
    }

    /// Connects from this jump host to the next sshd, whose name it resolves.
    pub(super) async fn open_onward(&self, hostname: &str, port: u16) -> Result<Channel, Error> {
        self.check_sendable(hostname, "a host name")?;
        self.open(&Target::Onward(hostname.to_owned(), port)).await
    }

    /// Starts a program that lives as long as the channel, which is its input and output.
    ///
    /// Each counts against sshd's MaxSessions, so the ones that do not fit get another connection.
    pub async fn start(&self, words: &[&str]) -> Result<Channel, Error> {
        let script = format!("exec {}", shell_words::join(words));
        self.check_sendable(&script, "a command")?;
        let command_line = command::for_any_shell(&script);
        self.check_sendable(&command_line, "a command")?;
        self.start_command(&Target::Relay(command_line)).await
    }

    /// Runs `command` in the host's `sh`, with `stdin` as its whole input.
    ///
    /// The command is started at most once and has no deadline. Dropping the future closes its
    /// input and output but does not kill it. More than 16 MiB of output is an error.
    pub async fn run(&self, command: &str, stdin: &[u8]) -> Result<Output, Error> {
        self.check_sendable(command, "a command")?;
        let command_line = command::command_line(command);
        self.check_sendable(&command_line, "a command")?;
        // The semaphore is never closed, so this is always a permit.
        let _slot = self.0.command_slots.acquire().await;
        let channel = self.start_command(&Target::Command(command_line)).await?;
        let _running = self.0.running_commands.read().await;
        command::finish(channel, stdin, self.settings().host()).await
    }

    async fn start_command(&self, target: &Target) -> Result<Channel, Error> {
        let mut waiting_since = Instant::now();
        let mut delay = FIRST_RETRY_DELAY;
        loop {
            let outcome = self.open(target).await;
            let is_first_try = delay == FIRST_RETRY_DELAY;
            if is_first_try || self.0.running_commands.try_write().is_err() {
                waiting_since = Instant::now();
            }
            let refused = matches!(outcome, Err(Error::ChannelRefused { .. }));
            if !refused || waiting_since.elapsed() > REFUSAL_PATIENCE {
                return outcome;
            }
            sleep(delay).await;
            delay = LONGEST_RETRY_DELAY.min(delay * 2);
        }
    }

    /// Tries twice, because a break is often found only by the first use after it.
    async fn open(&self, target: &Target) -> Result<Channel, Error> {
        for _ in 0..2 {
            let (reply, answer) = oneshot::channel();
            self.submit((target.clone(), reply));
            if let Ok(outcome) = answer.await {
                return outcome;
            }
        }
        let cause = format!("it ended while opening {target}");
        Err(Error::lost(&self.settings().host(), cause))
    }

    fn submit(&self, request: Request) {
        let current = self.0.requests.lock();
        let mut current = current.unwrap_or_else(PoisonError::into_inner);
        let request = match current.as_ref() {
            None => request,
            Some(requests) => match requests.send(request) {
                Ok(()) => return,
                Err(mpsc::error::SendError(request)) => request,
            },
        };
        let (requests, receiver) = mpsc::unbounded_channel();
        // Cannot fail while we hold the receiver.
        drop(requests.send(request));
        *current = Some(requests);
        tokio::spawn(multiplexer::serve(self.0.endpoint.clone(), None, receiver));
    }

    fn check_sendable(&self, text: &str, what: &'static str) -> Result<(), Error> {
        if text.contains('\0') || text.len() > REQUEST_LIMIT {
            return Err(Error::InvalidRequest {
                host: self.settings().host(),
                what,
                limit: REQUEST_LIMIT,
            });
        }
        Ok(())
    }
}
