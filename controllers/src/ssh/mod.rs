//! How a host is reached over SSH: the manifests, over OpenSSH's client configuration, over adm's defaults.

mod config;
mod entry;
mod jump;
mod route;

pub use config::{Config, Includes};
pub use jump::Jump;
pub use route::{Agent, Client, ConfigFile, DEFAULT_PORT, Keys, Settings};
