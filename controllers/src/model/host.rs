//! A host, and the way to it.

use std::collections::BTreeSet;
use std::fmt;
use std::net::Ipv4Addr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::names::{HostName, ResourceName};
use crate::model::ssh::{DEFAULT_PORT, Jump};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub name: HostName,
    pub ip: Ipv4Addr,
    pub zone: ResourceName,
    pub nodeset: ResourceName,
    pub access: Access,
    pub network: Network,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    /// The Docker socket and files of the machine that adm runs on.
    Local,
    Ssh(Arc<SshAccess>),
}

/// What the manifests say, with paths as written. `None` leaves a setting to the SSH config file and the defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SshAccess {
    pub hostname: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub key_file: Option<String>,
    pub known_hosts_file: Option<String>,
    pub accept_new_host_keys: Option<bool>,
    pub config_file: Option<String>,
    /// Nearest first. An empty chain is a direct connection, whatever the config file says.
    pub proxy_jump: Option<Vec<Jump>>,
    pub sudo: Option<bool>,
}

impl Host {
    /// Where SSH goes.
    pub fn hostname(&self) -> Option<&str> {
        match &self.access {
            Access::Ssh(ssh) => Some(&ssh.hostname),
            Access::Local => None,
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("the local Docker"),
            Self::Ssh(ssh) => {
                f.write_str(&ssh.hostname)?;
                if let Some(port) = ssh.port.filter(|port| *port != DEFAULT_PORT) {
                    write!(f, ":{port}")?;
                }
                ssh.proxy_jump
                    .iter()
                    .flatten()
                    .rev()
                    .try_for_each(|jump| write!(f, " via {jump}"))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Network {
    Host,
    /// The host's containers share one network namespace, with these ports published on 127.0.0.1.
    Private(BTreeSet<u16>),
}
