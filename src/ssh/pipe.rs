//! Copies bytes between one libssh2 channel and its caller's [`Channel`].

use std::io::{self, Read, Write};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use async_ssh2_lite::ssh2;
use bytes::{Buf, BytesMut};
use tokio::io::{AsyncWrite, DuplexStream, duplex};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::opening::Target;
use super::status::unless_blocked;
use super::wire::poll_append;
use super::{Channel, Error};

/// The most that libssh2 puts in one packet. Every read must ask for the same amount, because a
/// window adjustment that re-keying interrupts is computed again from it.
const CHUNK_SIZE: usize = 32_700;
const DUPLEX_CAPACITY: usize = 4 * CHUNK_SIZE;
/// How long a dropped channel has to send its last bytes and close.
const LINGER: Duration = Duration::from_secs(3);

#[derive(PartialEq)]
pub enum Step {
    Idle,
    Moved,
    Closed,
}

#[derive(PartialEq)]
enum Upload {
    Open,
    Ending,
    Ended,
}

pub struct Pipe {
    remote: ssh2::Channel,
    stdout: Download,
    stderr: Download,
    download_ended: bool,
    upload: Upload,
    unsent: BytesMut,
    /// `None` once the channel is being closed.
    exit_status: Option<oneshot::Sender<i32>>,
    failure: Arc<OnceLock<Error>>,
    dropped_at: Option<Instant>,
    pub target: Target,
}

impl Pipe {
    pub fn new(remote: ssh2::Channel, target: Target) -> (Self, Channel) {
        let (stdout, stream) = Download::new(remote.stream(0));
        let (stderr, caller_stderr) = Download::new(remote.stderr());
        let (status_sender, exit_status) = oneshot::channel();
        let channel = Channel {
            stream,
            stderr: caller_stderr,
            exit_status,
            failure: Arc::default(),
        };
        let pipe = Self {
            remote,
            stdout,
            stderr,
            download_ended: false,
            upload: Upload::Open,
            unsent: BytesMut::new(),
            exit_status: Some(status_sender),
            failure: Arc::clone(&channel.failure),
            dropped_at: None,
            target,
        };
        (pipe, channel)
    }

    /// Has libssh2 parse the session's input until that runs out (`false`) or the host turns out
    /// to have closed this channel (`true`).
    pub fn parse_until_closed(&mut self) -> io::Result<bool> {
        Ok(unless_blocked(self.remote.wait_eof())?.is_some()
            && unless_blocked(self.remote.wait_close())?.is_some())
    }

    /// Whether the caller left a while ago and the host has still not let the channel go.
    pub fn is_abandoned(&self) -> bool {
        self.dropped_at.is_some_and(|at| at.elapsed() >= LINGER)
    }

    /// Tells the caller that the connection broke, unless it has all that it was owed.
    pub fn fail(&self, error: &Error) {
        if matches!(self.target, Target::Command(_)) || !self.download_ended {
            self.failure.get_or_init(|| error.clone());
        }
    }

    /// Moves at most one chunk each way, so that channels take turns. An error is the session's.
    pub fn step(&mut self, context: &mut Context, may_upload: bool) -> io::Result<Step> {
        let Some(exit_status) = &mut self.exit_status else {
            let closed = unless_blocked(self.remote.close())?.is_some();
            return Ok(if closed { Step::Closed } else { Step::Idle });
        };
        if self.dropped_at.is_none() && exit_status.poll_closed(context).is_ready() {
            self.dropped_at = Some(Instant::now());
        }

        let mut moved = self.download(context)?;
        let closed_by_host = self.download_ended && self.parse_until_closed()?;
        let caller_is_done = self.dropped_at.is_some() && self.upload == Upload::Ended;
        if closed_by_host || caller_is_done || self.is_abandoned() {
            if let Some(sender) = self.exit_status.take() {
                // Nobody listens if the caller has gone.
                let _ = sender.send(self.remote.exit_status()?);
            }
            moved = true;
        } else if may_upload {
            moved |= self.upload(context)?;
        }
        Ok(if moved { Step::Moved } else { Step::Idle })
    }

    fn download(&mut self, context: &mut Context) -> io::Result<bool> {
        if self.download_ended {
            return Ok(false);
        }
        let has_input = self.remote.read_window().available > 0;
        let moved = self.stdout.step(context, has_input)? | self.stderr.step(context, has_input)?;
        let delivered = self.stdout.undelivered.is_empty() && self.stderr.undelivered.is_empty();
        if delivered && self.remote.eof() {
            self.download_ended = self.stdout.end(context) && self.stderr.end(context);
        }
        Ok(moved || self.download_ended)
    }

    fn upload(&mut self, context: &mut Context) -> io::Result<bool> {
        // Refilled only when empty: an interrupted write must be repeated with the same bytes.
        if self.upload == Upload::Open && self.unsent.is_empty() {
            let read =
                poll_append::<CHUNK_SIZE>(&mut self.stdout.caller, context, &mut self.unsent)?;
            if read == Poll::Ready(0) {
                self.upload = Upload::Ending;
            }
        }
        if !self.unsent.is_empty() {
            let sent = unless_blocked(self.remote.write(&self.unsent))?.unwrap_or(0);
            self.unsent.advance(sent);
            return Ok(sent > 0);
        }
        if self.upload == Upload::Ending && unless_blocked(self.remote.send_eof())?.is_some() {
            self.upload = Upload::Ended;
            return Ok(true);
        }
        Ok(false)
    }
}

/// One stream from the host. What the caller is not ready for stays in libssh2, which then stops
/// widening this channel's window and leaves the others flowing.
struct Download {
    remote: ssh2::Stream,
    caller: DuplexStream,
    undelivered: BytesMut,
}

impl Download {
    fn new(remote: ssh2::Stream) -> (Self, DuplexStream) {
        let (caller, callers_end) = duplex(DUPLEX_CAPACITY);
        let download = Self {
            remote,
            caller,
            undelivered: BytesMut::new(),
        };
        (download, callers_end)
    }

    fn step(&mut self, context: &mut Context, has_input: bool) -> io::Result<bool> {
        let mut moved = false;
        if has_input && self.undelivered.is_empty() {
            let mut chunk = [0; CHUNK_SIZE];
            let length = unless_blocked(self.remote.read(&mut chunk))?.unwrap_or(0);
            self.undelivered.extend_from_slice(&chunk[..length]);
            moved = length > 0;
        }
        if !self.undelivered.is_empty()
            && let Poll::Ready(written) =
                Pin::new(&mut self.caller).poll_write(context, &self.undelivered)
        {
            // The write fails once the caller has gone, and then the bytes are not wanted.
            let consumed = written.unwrap_or(self.undelivered.len());
            self.undelivered.advance(consumed);
            moved = true;
        }
        Ok(moved)
    }

    fn end(&mut self, context: &mut Context) -> bool {
        Pin::new(&mut self.caller).poll_shutdown(context).is_ready()
    }
}
