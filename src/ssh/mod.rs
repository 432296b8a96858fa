//! One SSH connection a host, carrying many concurrent channels.
//!
//! A [`Connection`] queues requests for a background task. That task connects (`connect`), then
//! owns the libssh2 session (`multiplexer`) and copies bytes between each SSH channel and the
//! [`Channel`] that its caller holds (`pipe`).

mod authenticate;
mod channel;
mod command;
mod connect;
mod connection;
mod error;
mod handshake_socket;
mod known_hosts;
mod liveness;
mod multiplexer;
mod opening;
mod pipe;
mod public_key;
mod settings;
mod status;
mod wire;

pub use channel::Channel;
pub use command::Output;
pub use connection::Connection;
pub use error::Error;
pub use settings::Settings;
