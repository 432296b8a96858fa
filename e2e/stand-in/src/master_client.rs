//! How the other roles reach the masters.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use crate::config::Config;
use crate::http;
use crate::timing::SLOW_CALL;

pub enum MasterError {
    /// No master gave a reply in JSON: all are down, or there is no leader.
    Unavailable(String),
    Refused(String),
}

impl std::fmt::Display for MasterError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Self::Unavailable(message) | Self::Refused(message)) = self;
        formatter.write_str(message)
    }
}

/// Knows only the addresses in `masterAddr`, and never learns others.
pub struct MasterClient {
    addresses: Vec<String>,
    /// The one that answered last is asked first.
    first: AtomicUsize,
}

impl MasterClient {
    pub fn new(config: &Config) -> Result<Self, String> {
        let addresses = config.strings("masterAddr");
        if addresses.is_empty() {
            return Err("Err:masterAddr unavalid".to_owned());
        }
        Ok(Self::of(addresses))
    }

    pub fn of(addresses: Vec<String>) -> Self {
        Self {
            addresses,
            first: AtomicUsize::new(0),
        }
    }

    /// The reply's `data`, from the first master that has one.
    pub fn get(&self, target: &str) -> Result<Value, MasterError> {
        let mut problems = Vec::new();
        let masters = self
            .addresses
            .iter()
            .enumerate()
            .cycle()
            .skip(self.first.load(Ordering::Relaxed));
        for (index, master) in masters.take(self.addresses.len()) {
            let response = http::send(master, "GET", target, &[], SLOW_CALL);
            let reply = response.and_then(|response| response.parse::<Value>());
            match reply.inspect(|_| self.first.store(index, Ordering::Relaxed)) {
                Ok(mut reply) if reply["code"] == 0 => return Ok(reply["data"].take()),
                Ok(reply) => {
                    let message = reply["msg"].as_str().unwrap_or_default();
                    return Err(MasterError::Refused(message.to_owned()));
                }
                Err(problem) => problems.push(problem),
            }
        }
        let message = format!("no valid master: {}", problems.join("; "));
        Err(MasterError::Unavailable(message))
    }
}
