//! The libssh2 status codes that we act on; the `ssh2` crate does not export them.

use std::io;

use async_ssh2_lite::ssh2::{self, ErrorCode};

pub const KEX_FAILURE: ErrorCode = ErrorCode::Session(-5);
pub const SOCKET_SEND: ErrorCode = ErrorCode::Session(-7);
pub const TIMEOUT: ErrorCode = ErrorCode::Session(-9);
pub const FILE: ErrorCode = ErrorCode::Session(-16);
pub const AUTHENTICATION_FAILED: ErrorCode = ErrorCode::Session(-18);
pub const CHANNEL_FAILURE: ErrorCode = ErrorCode::Session(-21);
pub const CHANNEL_REQUEST_DENIED: ErrorCode = ErrorCode::Session(-22);
pub const METHOD_NOT_SUPPORTED: ErrorCode = ErrorCode::Session(-33);
pub const WOULD_BLOCK: ErrorCode = ErrorCode::Session(-37);
pub const WRONG_PASSPHRASE: ErrorCode = ErrorCode::Session(-48);

/// Turns "would block" into `None`.
pub fn unless_blocked<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        Err(error) => Err(error),
    }
}

/// The error's own words; its `Display` is a debug dump.
pub fn describe(error: &async_ssh2_lite::Error) -> String {
    match error {
        async_ssh2_lite::Error::Ssh2(error) => ssh2::Error::message(error).to_owned(),
        async_ssh2_lite::Error::Io(error) => error.to_string(),
        async_ssh2_lite::Error::Other(error) => error.to_string(),
    }
}
