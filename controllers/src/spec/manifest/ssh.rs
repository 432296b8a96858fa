//! SSH settings, layered: cluster, then zone, nodeset and host.

use super::node::{Node, Value};
use super::reader::Reader;
use crate::model::host::SshAccess;
use crate::model::schema::Shape;
use crate::model::ssh::Jump;

const FIELDS: [&str; 8] = [
    "user",
    "port",
    "keyFile",
    "knownHostsFile",
    "acceptNewHostKeys",
    "configFile",
    "proxyJump",
    "sudo",
];

/// Everything but the host's name.
#[derive(Clone, Default)]
pub struct SshLayer(SshAccess);

impl SshLayer {
    /// These settings with those of `node` on top.
    pub fn below(&self, node: Option<&Node>, reader: &mut Reader) -> Self {
        let Some(node) = node else {
            return self.clone();
        };
        let base = self.0.clone();
        let fields = reader.fields(node, "`ssh`", &FIELDS);
        let text = |name, reader: &mut Reader| fields.get(name).and_then(|node| reader.text(node));
        let flag = |name, reader: &mut Reader| fields.get(name).and_then(|node| reader.flag(node));
        Self(SshAccess {
            hostname: base.hostname,
            user: fields
                .get("user")
                .and_then(|node| read_user(node, reader))
                .or(base.user),
            port: fields
                .get("port")
                .and_then(|node| reader.number(node, 1..=u16::MAX))
                .or(base.port),
            key_file: text("keyFile", reader).or(base.key_file),
            known_hosts_file: text("knownHostsFile", reader).or(base.known_hosts_file),
            accept_new_host_keys: flag("acceptNewHostKeys", reader).or(base.accept_new_host_keys),
            config_file: text("configFile", reader).or(base.config_file),
            proxy_jump: fields
                .get("proxyJump")
                .map(|node| read_jumps(node, reader))
                .or(base.proxy_jump),
            sudo: flag("sudo", reader).or(base.sudo),
        })
    }

    pub fn to(self, hostname: String) -> SshAccess {
        SshAccess { hostname, ..self.0 }
    }
}

fn read_user(node: &Node, reader: &mut Reader) -> Option<String> {
    let name = reader.text(node)?;
    let help = || format!("give {}", Shape::User.describe());
    Shape::User
        .read(&name.as_str().into())
        .or_else(|| reader.invalid(node, format!("`{name}` is no user"), help()))
        .map(|_| name)
}

/// A list, or one text with commas.
fn read_jumps(node: &Node, reader: &mut Reader) -> Vec<Jump> {
    let items = if let Value::List(items) = &node.value {
        items
    } else {
        std::slice::from_ref(node)
    };
    let read = |item| match Jump::chain(&reader.text(item)?) {
        Ok(chain) => Some(chain),
        Err(cause) => reader.invalid(
            item,
            cause,
            "write `[user@]host[:port]`, several of them in order, or `none`",
        ),
    };
    items.iter().filter_map(read).flatten().collect()
}
