//! Just enough blocking HTTP/1: a thread a connection, and bodies of known length.

mod client;
mod message;
mod server;
mod wire;

pub use client::{call, exchange, send};
pub use message::{Request, Response};
pub use server::{Serving, serve};
