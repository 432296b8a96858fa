//! The socket type that async-ssh2-lite drives during the handshake and authentication.
//!
//! The crate's own tokio stream wakes every millisecond. It also hides the `ssh2::Session`, which
//! alone can open a Unix socket, from everyone but implementors of its stream trait.

use std::future::poll_fn;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_ssh2_lite::ssh2::{self, BlockDirections, Session};
use async_ssh2_lite::{AsyncSessionStream, Error};
use async_trait::async_trait;

use super::status::{WOULD_BLOCK, unless_blocked};
use super::wire::{has_input, poll_new_input};

/// libssh2's end of a [`Wire`](super::wire::Wire). Only reads ever wait on it.
#[derive(Clone)]
pub struct HandshakeSocket {
    socket: Arc<UnixStream>,
    /// A duplicate of `socket`, so that tokio stops watching it after the login.
    readiness: Arc<tokio::net::UnixStream>,
    session: Arc<OnceLock<Session>>,
}

impl HandshakeSocket {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        Ok(Self {
            readiness: Arc::new(tokio::net::UnixStream::from_std(socket.try_clone()?)?),
            socket: Arc::new(socket),
            session: Arc::default(),
        })
    }

    /// The session that has used this socket. It keeps the descriptor open while it lives.
    pub fn session(&self) -> Option<Session> {
        self.session.get().cloned()
    }

    fn poll_input(&self, context: &mut Context) -> Poll<io::Result<()>> {
        if has_input(&self.socket) {
            Poll::Ready(Ok(()))
        } else {
            poll_new_input(&self.readiness, context)
        }
    }

    fn capture(&self, session: &Session) {
        self.session.get_or_init(|| {
            let mut session = session.clone();
            session.set_tcp_stream(Arc::clone(&self.socket));
            session
        });
    }
}

impl AsRawFd for HandshakeSocket {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

#[async_trait]
impl AsyncSessionStream for HandshakeSocket {
    async fn x_with<R>(
        &self,
        mut operation: impl FnMut() -> Result<R, ssh2::Error> + Send,
        session: &Session,
        _: BlockDirections,
        _: Option<Duration>,
    ) -> Result<R, Error> {
        self.capture(session);
        loop {
            match operation() {
                Err(error) if error.code() == WOULD_BLOCK => {}
                result => return Ok(result?),
            }
            poll_fn(|context| self.poll_input(context)).await?;
        }
    }

    fn poll_x_with<R>(
        &self,
        context: &mut Context,
        mut operation: impl FnMut() -> io::Result<R> + Send,
        _: &Session,
        _: BlockDirections,
        _: Option<Duration>,
    ) -> Poll<io::Result<R>> {
        loop {
            if let Some(value) = unless_blocked(operation())? {
                return Poll::Ready(Ok(value));
            }
            ready!(self.poll_input(context))?;
        }
    }
}
