//! One SSH connection a host, carrying many concurrent channels.
//!
//! A [`Connection`] queues requests for a background task. That task connects (`connect`), then
//! owns the libssh2 session (`multiplexer`) and copies bytes between each SSH channel and the
//! [`Channel`] that its caller holds (`pipe`). A [`Remote`] chooses the settings, and the ways
//! to Docker and to ports.

mod algorithms;
mod authenticate;
mod certificate;
mod channel;
mod command;
mod config_file;
mod connect;
mod connection;
mod deadline;
mod error;
mod handshake_socket;
mod known_hosts;
mod liveness;
mod multiplexer;
mod opening;
mod passphrase;
mod pipe;
mod pool;
mod proxy;
mod public_key;
mod relay;
mod remote;
mod rest;
mod status;
mod sudo;
mod wire;

pub use adm_controllers::model::ssh::{Agent, Client, Keys, Settings};
pub use channel::Channel;
pub use command::Output;
pub use config_file::{resolve, this_client};
pub use connection::Connection;
pub use deadline::{is_asking, within};
pub use error::Error;
pub use pool::Pool;
pub use remote::Remote;
