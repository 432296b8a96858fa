//! A host, and the way to it.

use std::collections::BTreeSet;
use std::fmt;
use std::net::Ipv4Addr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::names::{HostName, ResourceName};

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

/// Paths are as the manifest gives them: `~` and relative ones are resolved on use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SshAccess {
    pub hostname: String,
    pub port: u16,
    pub user: String,
    pub key_file: Option<String>,
    pub known_hosts_file: String,
    pub accept_new_host_keys: bool,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("the local Docker"),
            Self::Ssh(ssh) => write!(f, "{}:{}", ssh.hostname, ssh.port),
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
