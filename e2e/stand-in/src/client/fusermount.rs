//! Mounts through the helper program, as CubeFS does even for root.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

/// Returns the open `/dev/fuse`, which the helper sends over a socket.
pub fn mount(dir: &Path, options: &str) -> io::Result<OwnedFd> {
    let (ours, theirs) = UnixStream::pair()?;
    let helper = (Command::new("fusermount")
        .args(["-o", options, "--"])
        .arg(dir))
    .env("_FUSE_COMMFD", "0")
    .stdin(OwnedFd::from(theirs))
    .output()?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut messages = RecvAncillaryBuffer::new(&mut space);
    recvmsg(
        &ours,
        &mut [IoSliceMut::new(&mut [0])],
        &mut messages,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    let device = messages.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    device.ok_or_else(|| io::Error::other(String::from_utf8_lossy(&helper.stderr).trim()))
}
