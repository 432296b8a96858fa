//! The buffers between libssh2 and the network.
//!
//! libssh2 gets one end of a socket pair instead of the TCP socket, for two reasons:
//!
//! - A send that blocks must be repeated, from the same address, before any other. libssh2 breaks
//!   that rule itself for keep-alives and end-of-file, which wedges the session. We empty the pair
//!   after each call, so its sends never block.
//! - Any call may read packets meant for any channel. We choose when input arrives, so none can
//!   slip in behind a channel that has already had its turn.

use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};

use super::status::unless_blocked;

const BUFFER_SIZE: usize = 64 * 1024;
/// Holds several of libssh2's largest packets, which not every system's default does.
const PAIR_CAPACITY: usize = 256 * 1024;

/// A TCP connection, or a channel through a jump host.
pub trait Network: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Network for T {}

pub struct Wire {
    network: Box<dyn Network>,
    library: UnixStream,
    /// A duplicate of libssh2's end, only to peek at.
    far_end: UnixStream,
    inbound: BytesMut,
    outbound: Vec<u8>,
}

impl Wire {
    /// Also returns the socket to give to libssh2.
    pub fn new(network: Box<dyn Network>) -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        for end in [&ours, &theirs] {
            end.set_nonblocking(true)?;
            SockRef::from(end).set_send_buffer_size(PAIR_CAPACITY)?;
        }
        let wire = Self {
            network,
            library: ours,
            far_end: theirs.try_clone()?,
            inbound: BytesMut::new(),
            outbound: Vec::new(),
        };
        Ok((wire, theirs))
    }

    /// Whether channel data should wait until the network has caught up.
    pub fn is_congested(&self) -> bool {
        self.outbound.len() >= BUFFER_SIZE
    }

    /// Passes network input to libssh2, and tells whether there was any.
    pub fn receive(&mut self, context: &mut Context) -> io::Result<bool> {
        if self.inbound.is_empty() {
            match poll_append::<BUFFER_SIZE>(&mut self.network, context, &mut self.inbound)? {
                Poll::Pending => return Ok(false),
                Poll::Ready(0) => return Err(io::Error::other("the host closed the connection")),
                Poll::Ready(_) => {}
            }
        }
        let passed = unless_blocked(self.library.write(&self.inbound))?.unwrap_or(0);
        self.inbound.advance(passed);
        Ok(passed > 0)
    }

    pub fn has_unread_input(&self) -> bool {
        has_input(&self.far_end)
    }

    /// Takes all that libssh2 has sent.
    pub fn collect(&mut self) -> io::Result<()> {
        unless_blocked(self.library.read_to_end(&mut self.outbound)).map(drop)
    }

    /// Passes libssh2's output to the network, and tells whether any left.
    pub fn send(&mut self, context: &mut Context) -> io::Result<bool> {
        self.collect()?;
        if self.outbound.is_empty() {
            return Ok(false);
        }
        match Pin::new(&mut self.network).poll_write(context, &self.outbound)? {
            Poll::Pending => Ok(false),
            Poll::Ready(sent) => {
                self.outbound.drain(..sent);
                Ok(true)
            }
        }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.collect()?;
        self.network.write_all(&self.outbound).await
    }

    /// Serves a libssh2 that runs on another thread, until an error. Cancelling loses no bytes.
    pub async fn relay(&mut self) -> io::Result<()> {
        let library = tokio::net::UnixStream::from_std(self.library.try_clone()?)?;
        poll_fn(|context| {
            let moved = poll_new_input(&library, context)?.is_ready()
                | self.send(context)?
                | self.receive(context)?;
            if moved {
                context.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }

    /// Makes libssh2's calls fail instead of wait. It frees nothing that it still waits for.
    pub fn hang_up(&self) {
        // Fails only if the other end has gone already.
        let _ = self.library.shutdown(Shutdown::Both);
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.hang_up();
    }
}

/// Reads up to `MOST` bytes by way of the stack, so that an idle connection or channel holds no large buffer.
pub fn poll_append<const MOST: usize>(
    source: &mut (impl AsyncRead + Unpin),
    context: &mut Context,
    buffer: &mut BytesMut,
) -> Poll<io::Result<usize>> {
    let mut room = [MaybeUninit::uninit(); MOST];
    let mut chunk = ReadBuf::uninit(&mut room);
    ready!(Pin::new(source).poll_read(context, &mut chunk))?;
    buffer.extend_from_slice(chunk.filled());
    Poll::Ready(Ok(chunk.filled().len()))
}

/// With ChaCha20, libssh2 says "would block" for a partly read packet even if the rest is here.
pub fn has_input(socket: &UnixStream) -> bool {
    matches!(
        SockRef::from(socket).peek(&mut [MaybeUninit::uninit()]),
        Ok(1..)
    )
}

/// Waits for input on a socket that is read behind tokio's back. The caller must read after this.
pub fn poll_new_input(
    socket: &tokio::net::UnixStream,
    context: &mut Context,
) -> Poll<io::Result<()>> {
    ready!(socket.poll_read_ready(context))?;
    // Reporting "would block" is how tokio is told to clear the readiness.
    let clear = || Err::<(), _>(io::ErrorKind::WouldBlock.into());
    Poll::Ready(unless_blocked(socket.try_io(Interest::READABLE, clear)).map(drop))
}
