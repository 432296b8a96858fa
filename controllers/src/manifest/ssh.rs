//! SSH settings, layered: cluster, then zone, nodeset and host.

use super::node::Node;
use super::reader::Reader;
use crate::host::SshAccess;

#[derive(Clone, Default)]
pub struct SshLayer {
    user: Option<String>,
    port: Option<u16>,
    key_file: Option<String>,
    known_hosts_file: Option<String>,
    accept_new_host_keys: Option<bool>,
}

impl SshLayer {
    /// These settings with those of `node` on top.
    pub fn below(&self, node: Option<&Node>, reader: &mut Reader) -> Self {
        let base = self.clone();
        let Some(node) = node else { return base };
        let fields = reader.fields(node, "`ssh`", &["user", "port", "keyFile", "knownHostsFile", "acceptNewHostKeys"]);
        let mut text = |name| fields.get(name).and_then(|node| reader.text(node));
        Self {
            user: text("user").or(base.user),
            key_file: text("keyFile").or(base.key_file),
            known_hosts_file: text("knownHostsFile").or(base.known_hosts_file),
            port: fields.get("port").and_then(|node| reader.number(node, 1..=u16::MAX)).or(base.port),
            accept_new_host_keys: fields
                .get("acceptNewHostKeys")
                .and_then(|node| reader.flag(node))
                .or(base.accept_new_host_keys),
        }
    }

    pub fn to(self, hostname: String) -> SshAccess {
        SshAccess {
            hostname,
            port: self.port.unwrap_or(22),
            user: self.user.unwrap_or_else(|| "root".into()),
            key_file: self.key_file,
            known_hosts_file: self.known_hosts_file.unwrap_or_else(|| "~/.ssh/known_hosts".into()),
            accept_new_host_keys: self.accept_new_host_keys.unwrap_or(false),
        }
    }
}
