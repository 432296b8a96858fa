//! The caller's end of an SSH channel.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::sync::oneshot;

use super::Error;

/// A byte stream to a socket on the host.
///
/// Shutting it down sends end-of-file and leaves reading open. Dropping it closes it on the host,
/// after a few seconds at most for bytes not yet sent. If the connection breaks, reading fails with
/// an [`Error`] inside the `io::Error`, so a stream that was cut short never looks complete.
#[derive(Debug)]
pub struct Channel {
    pub(super) stream: DuplexStream,
    pub(super) stderr: DuplexStream,
    /// Dropping this is how the connection learns that the caller has gone.
    pub(super) exit_status: oneshot::Receiver<i32>,
    pub(super) failure: Arc<OnceLock<Error>>,
}

impl Channel {
    fn check_connection(&self) -> io::Result<()> {
        self.failure.get().cloned().map_or(Ok(()), |error| {
            Err(io::Error::new(io::ErrorKind::ConnectionAborted, error))
        })
    }
}

impl AsyncRead for Channel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if room > 0 && buffer.remaining() == room {
            self.check_connection()?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Channel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_connection()?;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
