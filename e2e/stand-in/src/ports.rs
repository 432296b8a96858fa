//! Opens ports, and fails in Go's words.

use std::net::TcpListener;

use crate::config::Config;
use crate::http::{self, Response};

pub const ALL_INTERFACES: &str = "";

/// `own_ip` with `bindIp`, else all interfaces. Raft ports do not ask: they bind the own address.
pub fn interface<'a>(config: &Config, own_ip: &'a str) -> &'a str {
    if config.boolean("bindIp", false) {
        own_ip
    } else {
        ALL_INTERFACES
    }
}

pub fn listen(ip: &str, port: &str) -> Result<TcpListener, String> {
    let host = if ip == ALL_INTERFACES { "0.0.0.0" } else { ip };
    TcpListener::bind(format!("{host}:{port}")).map_err(|error| {
        let text = error.to_string().to_lowercase();
        let cause = text.split(" (os error").next().unwrap_or_default();
        format!("listen tcp {ip}:{port}: bind: {cause}")
    })
}

/// Holds a port that the real server needs and the stand-in has no use for.
pub fn occupy(ip: &str, port: &str) -> Result<(), String> {
    http::serve(listen(ip, port)?, |_| Some(Response::not_found()));
    Ok(())
}
