//! The manifests of a simulated cluster, and random edits of them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use adm_controllers::model::names::InstanceKey;
use adm_controllers::model::role::Role::{self, Client, DataNode, Master, MetaNode, ObjectNode};
use adm_controllers::spec::manifest::Files;
use fastrand::Rng;
use serde_json::json;

use crate::clients::REFRESH;
use crate::rules::Removal;

pub const ZONE: &str = "east";
pub const OWNER: &str = "ada";
/// A server that is given it keeps exiting.
pub const FATAL_LEVEL: &str = "critical";
pub const DISKS: [&str; 2] = ["/disk0", "/disk1"];

#[derive(Clone, Debug)]
pub struct Layout {
    pub hosts: u8,
    pub nodeset_size: usize,
    /// The hosts of each role, by number.
    pub placed: BTreeMap<Role, BTreeSet<u8>>,
    pub levels: BTreeMap<Role, &'static str>,
    pub disks: usize,
    pub version: &'static str,
    pub slots: usize,
    /// How many are declared.
    pub volumes: usize,
}

pub fn ip(host: u8) -> Ipv4Addr {
    Ipv4Addr::new(198, 51, 100, host)
}

impl Layout {
    pub fn small() -> Self {
        let placed = [
            (Master, 1..=3),
            (MetaNode, 1..=3),
            (DataNode, 1..=4),
            (ObjectNode, 1..=1),
        ];
        let placed = placed.map(|(role, hosts)| (role, hosts.collect())).into();
        Self {
            hosts: 5,
            nodeset_size: 5,
            placed,
            levels: BTreeMap::new(),
            disks: 2,
            version: "v3.5.2",
            slots: 2,
            volumes: 0,
        }
    }

    /// The small one with a declared volume, which the last host mounts.
    pub fn with_mount() -> Self {
        let mut layout = Self {
            volumes: 1,
            ..Self::small()
        };
        layout.placed.insert(Client, [layout.hosts].into());
        layout
    }

    pub fn files(&self) -> Files {
        let hosts: Vec<_> = (1..=self.hosts)
            .map(|host| json!({"host": format!("h{host}"), "hostname": ip(host)}))
            .collect();
        let nodesets = hosts
            .chunks(self.nodeset_size)
            .zip(1..)
            .map(|(hosts, rack)| json!({"name": format!("rack{rack}"), "hosts": hosts}));
        let cluster = json!({"image": format!("cfs-server:{}", self.version), "clientImage": "cfs-client:v3.5.2", "rollout": {"maxUnavailable": self.slots, "clientRefresh": format!("{REFRESH}ms")}});
        let groups = self.placed.iter().map(|(role, hosts)| {
            let deploy: Vec<_> = hosts.iter().map(|host| json!({"host": format!("h{host}")})).collect();
            let mut spec = json!({"config": {"logLevel": self.levels.get(role).unwrap_or(&"warn")}, "deploy": deploy});
            if *role == DataNode {
                spec["disks"] = DISKS[..self.disks].iter().map(|path| json!({"path": path})).collect();
            }
            if *role == Client {
                spec["volume"] = json!("volume1");
                spec["path"] = json!("/mnt/volume1");
            }
            (role.kind().to_string(), spec)
        });
        let specs = [
            ("Cluster".into(), cluster),
            ("Zone".into(), json!({"nodesets": Vec::from_iter(nodesets)})),
        ];
        let file = |kind: &str, name: &str, spec| {
            let manifest = json!({"apiVersion": "cubefs.adm/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
            (format!("{kind}-{name}.yaml").into(), manifest.to_string())
        };
        let volume = |number| {
            file(
                "Volume",
                &format!("volume{number}"),
                json!({"owner": OWNER, "capacity": "10GiB"}),
            )
        };
        let of_cluster = specs
            .into_iter()
            .chain(groups)
            .map(|(kind, spec): (String, _)| file(&kind, ZONE, spec));
        of_cluster.chain((1..=self.volumes).map(volume)).collect()
    }

    pub fn has(&self, key: InstanceKey) -> bool {
        self.placed[&key.role].contains(&key.ip.octets()[3])
    }

    pub fn lacks(&self, (key, disk): &Removal) -> bool {
        disk.as_ref().map_or(!self.has(*key), |disk| {
            self.has(*key) && !DISKS[..self.disks].contains(&disk.as_str())
        })
    }

    /// Every result can be reached, unless it has the fatal level.
    pub fn edit(&mut self, random: &mut Rng) -> String {
        let role = random
            .choice([Master, MetaNode, DataNode, ObjectNode])
            .unwrap();
        match random.u8(..10) {
            0..3 => {
                self.levels.insert(
                    role,
                    random
                        .choice(["info", "warn", "error", FATAL_LEVEL])
                        .unwrap(),
                );
                format!("the level of each {role} is {}", self.levels[&role])
            }
            3 => {
                self.disks = 3 - self.disks;
                format!("there are {} disks", self.disks)
            }
            4 => {
                self.version = if self.version == "v3.5.2" {
                    "v3.5.3"
                } else {
                    "v3.5.2"
                };
                format!("the version is {}", self.version)
            }
            _ => {
                let counts = if role == Master {
                    [3, 3, 5]
                } else if role == MetaNode {
                    [3, 3, 4]
                } else if role == DataNode {
                    [4, 4, 5]
                } else {
                    [0, 1, 2]
                };
                let count = random.choice(counts).unwrap();
                self.placed.insert(
                    role,
                    random
                        .choose_multiple(1..=self.hosts, count)
                        .into_iter()
                        .collect(),
                );
                format!("the {role}s are on {:?}", self.placed[&role])
            }
        }
    }
}
