//! The config of CubeFS's own `cfs-deploy`, as `deploy/cmd` of v3.5.3 reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use super::disks;
use super::source::Source;
use super::tree::{self, Field, Manifest};
use crate::model::diagnostic::Position;
use crate::model::names::HostPath;
use crate::model::role::{Kind, Role};
use crate::spec::manifest::{DEFAULT_IMAGE, Node};

/// cfs-deploy's own spelling, and the one that people correct it to.
pub const HOST_LISTS: [&str; 2] = ["deplopy_hosts_list", "deploy_hosts_list"];
pub const SECTIONS: [&str; 4] = ["global", "master", "metanode", "datanode"];
const CLUSTER_NAME: &str = "cubeFS";
/// Where CubeFS puts a node that names no zone.
const ZONE: &str = "default";

/// What cfs-deploy has built in for a role.
struct Fixed {
    role: Role,
    raft_ports: [(&'static str, u16); 2],
    /// Each key for a directory below `data_dir`, with its name there.
    directories: &'static [(&'static str, &'static str)],
    /// Trial values, and addresses from its authors' network.
    left_behind: &'static str,
}

const ROLES: [Fixed; 3] = [
    Fixed {
        role: Role::Master,
        raft_ports: [("heartbeatPort", 5901), ("replicaPort", 5902)],
        directories: &[("logDir", "log"), ("storeDir", "store"), ("walDir", "wal")],
        left_behind: "`metaNodeReservedMem: 64MiB`, `retainLogs: 20000`, `ebsAddr`, `ebsServicePath`",
    },
    Fixed {
        role: Role::MetaNode,
        raft_ports: [("raftHeartbeatPort", 17230), ("raftReplicaPort", 17240)],
        directories: &[
            ("logDir", "log"),
            ("metadataDir", "meta"),
            ("raftDir", "raft"),
        ],
        left_behind: "`totalMem: 512MiB`, `warnLogDir`",
    },
    Fixed {
        role: Role::DataNode,
        raft_ports: [("raftHeartbeat", 17330), ("raftReplica", 17340)],
        directories: &[("logDir", "log"), ("raftDir", "raft")],
        left_behind: "`enableSmuxConnPool: true`",
    },
];

/// One mention of a host. Only a datanode has disks.
struct Server {
    ip: Ipv4Addr,
    at: Position,
    disks: Option<Node>,
}

#[derive(Clone)]
struct Directory {
    path: HostPath,
    at: Position,
}

pub fn convert(document: &Node, source: &mut Source) -> Vec<Manifest> {
    let [official, corrected] = HOST_LISTS;
    let spelling = if document.get(official).is_none() && document.get(corrected).is_some() {
        corrected
    } else {
        official
    };
    source.mapping(
        document,
        "cfs-deploy's config",
        &[&SECTIONS[..], &[spelling]].concat(),
    );
    let global = source.section(
        document,
        "global",
        &["container_image", "data_dir", "variable"],
    );
    if let Some(variable) = global.and_then(|global| global.get("variable")) {
        let message = "`variable` is not carried over: cfs-deploy never uses it";
        source.leave_behind(
            &variable.at,
            message,
            "to choose a CubeFS version, set the Cluster's `image`",
        );
    }
    source.require(document, "cfs-deploy's config", spelling);
    let Some(lists) = source.section(document, spelling, &ROLES.map(|fixed| fixed.role.as_str()))
    else {
        return Vec::new();
    };
    source.require(lists, &format!("`{spelling}`"), Role::Master.as_str());
    let servers = ROLES.map(|fixed| servers(lists, fixed.role, source));
    warn_of_misplaced_datanodes(&servers, source);

    let configs = ROLES.map(|fixed| {
        let section = source.section(document, fixed.role.as_str(), &["config"])?;
        source.section(section, "config", &["listen", "prof", "data_dir"])
    });
    let shared = data_dir(global, source);
    let directories = configs.map(|config| data_dir(config, source).or(shared.clone()));
    let root = data_root(shared, &directories, source);

    let at = &document.at;
    let spec = [
        ("image", global.and_then(|global| image(global, source))),
        (
            "dataRoot",
            root.as_ref()
                .map(|root| tree::text(&root.at, tree::escape(root.path.as_str()))),
        ),
        (
            "ssh",
            tree::map(at, [("user", Some(tree::text(at, "root")))]),
        ),
    ];
    let mut manifests = vec![
        tree::manifest(Kind::Cluster, at, tree::text(at, CLUSTER_NAME), spec),
        zone(lists, &servers),
    ];
    for (((fixed, servers), config), directory) in
        ROLES.iter().zip(&servers).zip(configs).zip(directories)
    {
        if servers.is_empty() {
            continue;
        }
        let Some(section) = lists.get(fixed.role.as_str()) else {
            continue;
        };
        let at = &section.at;
        let elsewhere =
            directory.filter(|own| root.as_ref().is_none_or(|root| root.path != own.path));
        let config = ("config", fixed.config(at, config, elsewhere, source));
        let spec = [config].into_iter().chain(placement(at, servers));
        manifests.push(tree::manifest(
            fixed.role.kind(),
            at,
            tree::text(at, "main"),
            spec,
        ));
    }
    manifests
}

/// To cfs-deploy, an empty text is no value.
fn given<'a>(
    parent: Option<&'a Node>,
    name: &str,
    source: &mut Source,
) -> Option<(&'a Position, &'a str)> {
    let node = parent?.get(name)?;
    Some((&node.at, source.text(node).filter(|text| !text.is_empty())?))
}

/// cfs-deploy mounts a local build over `/cfs/bin`, so its image need not hold CubeFS.
fn image(global: &Node, source: &mut Source) -> Option<Node> {
    let (at, image) = given(Some(global), "container_image", source)?;
    if image.contains("cbfs-base") {
        let message = format!(
            "`{image}` is not carried over: it holds no `cfs-server`, so adm runs {DEFAULT_IMAGE}"
        );
        source.leave_behind(
            at,
            message,
            "set the Cluster's `image` to the version that you want",
        );
        return None;
    }
    if !image.contains("cfs-server") {
        let message =
            format!("the binaries that cfs-deploy mounts into `{image}` are not carried over");
        source.leave_behind(
            at,
            message,
            "check that the image itself has `/cfs/bin/cfs-server`",
        );
    }
    Some(tree::text(at, tree::escape(image)))
}

fn data_dir(parent: Option<&Node>, source: &mut Source) -> Option<Directory> {
    let (at, text) = given(parent, "data_dir", source)?;
    match HostPath::parse(text) {
        Ok(path) => Some(Directory {
            path,
            at: at.clone(),
        }),
        Err(cause) => source.invalid(
            at,
            format!("the path `{text}` {cause}"),
            "name a directory like `/srv/cfs`",
        ),
    }
}

/// The directory that every role uses, or else the global one.
fn data_root(
    global: Option<Directory>,
    used: &[Option<Directory>; 3],
    source: &mut Source,
) -> Option<Directory> {
    let paths: BTreeSet<_> = used
        .iter()
        .map(|own| own.as_ref().map(|own| &own.path))
        .collect();
    if paths.len() != 1 {
        return global;
    }
    let Some(common) = used[0].clone() else {
        return global;
    };
    if let Some(unused) = global.filter(|global| global.path != common.path) {
        let message = format!(
            "the global `data_dir` is not carried over: every role sets {}",
            common.path
        );
        source.leave_behind(
            &unused.at,
            message,
            "that has become the Cluster's `dataRoot`",
        );
    }
    Some(common)
}

impl Fixed {
    /// `elsewhere` is the role's `data_dir`, if that is not the cluster's.
    fn config(
        &self,
        at: &Position,
        config: Option<&Node>,
        elsewhere: Option<Directory>,
        source: &mut Source,
    ) -> Option<Node> {
        let message = format!(
            "what cfs-deploy builds in for a {} is not carried over: {}, `logLevel: debug`, `exporterPort: 9500`, \
             `consulAddr`",
            self.role, self.left_behind
        );
        source.leave_behind(
            at,
            message,
            format!(
                "set those that you want in the {}'s `config`",
                self.role.kind()
            ),
        );
        let ports = ["listen", "prof"].map(|key| {
            (
                key,
                given(config, key, source).map(|(at, port)| tree::word(at, &tree::escape(port))),
            )
        });
        let raft_ports = self
            .raft_ports
            .map(|(key, port)| (key, Some(tree::word(at, &port.to_string()))));
        // Not cfs-deploy's `disk/`, which may hold another cluster's data.
        let directories = self.directories.iter().map(|&(key, name)| {
            let below = |own: &Directory| {
                tree::text(
                    &own.at,
                    tree::escape(&format!("{}/{CLUSTER_NAME}/{}/{name}", own.path, self.role)),
                )
            };
            (key, elsewhere.as_ref().map(below))
        });
        tree::map(at, ports.into_iter().chain(raft_ports).chain(directories))
    }
}

fn servers(lists: &Node, role: Role, source: &mut Source) -> Vec<Server> {
    let found = if role == Role::DataNode {
        lists
            .get(role.as_str())
            .and_then(|list| source.each(list, datanode))
    } else {
        let section = source.section(lists, role.as_str(), &["hosts"]);
        let hosts =
            section.and_then(|section| source.require(section, &format!("`{role}`"), "hosts"));
        hosts.and_then(|list| source.each(list, server))
    };
    found.unwrap_or_default()
}

fn server(node: &Node, source: &mut Source) -> Option<Server> {
    let text = source.text(node)?;
    let help = "write the address that the other nodes use for this host";
    let ip = text
        .parse()
        .ok()
        .or_else(|| source.invalid(&node.at, format!("`{text}` is not an IPv4 address"), help))?;
    Some(Server {
        ip,
        at: node.at.clone(),
        disks: None,
    })
}

fn datanode(node: &Node, source: &mut Source) -> Option<Server> {
    source.mapping(node, "a datanode", &["hosts", "disk"])?;
    let host = source
        .require(node, "a datanode", "hosts")
        .and_then(|host| server(host, source));
    let disks = source
        .require(node, "a datanode", "disk")
        .and_then(|list| source.list(list, disk));
    Some(Server { disks, ..host? })
}

/// `size` is the space to keep free.
fn disk(node: &Node, source: &mut Source) -> Option<Node> {
    source.mapping(node, "a disk", &["path", "size"])?;
    let reserve = given(Some(node), "size", source).map(|(at, size)| (at, tree::escape(size)));
    let path = source.require(node, "a disk", "path")?;
    disks::disk(
        tree::text(&path.at, tree::escape(source.text(path)?)),
        reserve,
    )
}

fn warn_of_misplaced_datanodes([_, metanodes, datanodes]: &[Vec<Server>; 3], source: &mut Source) {
    let addresses = |servers: &[Server]| {
        servers
            .iter()
            .map(|server| server.ip)
            .collect::<BTreeSet<_>>()
    };
    if let Some(first) = datanodes.first()
        && addresses(metanodes) != addresses(datanodes)
    {
        let message = "a fault of cfs-deploy is not carried over: it starts its datanodes on the metanodes' hosts";
        source.leave_behind(
            &first.at,
            message,
            "the manifests follow this list; check that it is what you want",
        );
    }
}

/// Each host is named by its address, as it is to cfs-deploy.
fn zone(lists: &Node, servers: &[Vec<Server>; 3]) -> Manifest {
    let first_mentions: BTreeMap<_, _> = servers
        .iter()
        .flatten()
        .rev()
        .map(|server| (server.ip, server))
        .collect();
    let host = |server: &Server| {
        tree::map(
            &server.at,
            ["host", "hostname"].map(|field| (field, Some(server.name()))),
        )
    };
    let at = &lists.at;
    let hosts = tree::list(at, first_mentions.into_values().filter_map(host).collect());
    let nodeset = tree::map(
        at,
        [("name", Some(tree::text(at, ZONE))), ("hosts", Some(hosts))],
    );
    tree::manifest(
        Kind::Zone,
        at,
        tree::text(at, ZONE),
        [("nodesets", Some(tree::list(at, Vec::from_iter(nodeset))))],
    )
}

impl Server {
    fn name(&self) -> Node {
        tree::text(&self.at, self.ip.to_string())
    }
}

/// One deploy entry if all servers have the same disks, and otherwise one for each.
fn placement(at: &Position, servers: &[Server]) -> [Field<'static>; 2] {
    let written = |server: &Server| server.disks.as_ref().map(Node::verbatim);
    let (disks, entries) = if servers
        .array_windows()
        .all(|[one, next]| written(one) == written(next))
    {
        let hosts = tree::list(at, servers.iter().map(Server::name).collect());
        (
            servers.first().and_then(|first| first.disks.clone()),
            Vec::from_iter(tree::map(at, [("hosts", Some(hosts))])),
        )
    } else {
        let entry = |server: &Server| {
            tree::map(
                &server.at,
                [
                    ("host", Some(server.name())),
                    ("disks", server.disks.clone()),
                ],
            )
        };
        (None, servers.iter().filter_map(entry).collect())
    };
    [("disks", disks), ("deploy", Some(tree::list(at, entries)))]
}
