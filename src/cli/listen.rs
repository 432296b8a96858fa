//! The flags that put `adm serve`'s API on TCP.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::api::{TcpSettings, WebhookSecret};

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "The API on TCP")]
pub struct Arguments {
    /// Serve the page, the metrics and the user API here; off loopback it needs TLS [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Open no TCP port
    #[arg(long, conflicts_with = "listen")]
    no_listen: bool,
    /// The certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Take calls from GitHub or GitLab at /v1/webhook, signed with the secret in this file
    #[arg(long, value_name = "FILE", requires = "listen")]
    webhook_secret_file: Option<PathBuf>,
}

impl Arguments {
    pub fn settings(self) -> Result<Option<TcpSettings>> {
        let webhook = self
            .webhook_secret_file
            .as_deref()
            .map(WebhookSecret::read)
            .transpose()?;
        let tls = self.tls_cert.zip(self.tls_key);
        Ok((!self.no_listen).then_some(TcpSettings {
            address: self.listen,
            tls,
            webhook,
        }))
    }
}
