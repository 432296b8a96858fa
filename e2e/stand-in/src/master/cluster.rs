//! The state that masters replicate and store.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::protocol::{NodeKind, Partition, Peer};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    /// Nodes, node sets and volumes draw their ids from one counter.
    pub last_id: u64,
    pub last_meta_partition_id: u64,
    pub last_data_partition_id: u64,
    /// Once on, it stays on.
    pub different_raft_ports: bool,
    /// Each zone's media type; 0 until its first datanode joins.
    pub zones: BTreeMap<String, u64>,
    /// Each node set's zone.
    pub node_sets: BTreeMap<u64, String>,
    pub nodes: Vec<NodeRecord>,
    pub partitions: Vec<Partition>,
    pub volumes: BTreeMap<String, Volume>,
    pub users: BTreeMap<String, User>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub kind: NodeKind,
    pub peer: Peer,
    pub zone: String,
    pub node_set: u64,
    pub media_type: u64,
    pub disks: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    pub id: u64,
    pub owner: String,
    pub zone: String,
    pub cross_zone: bool,
    pub capacity_gib: u64,
    pub data_replicas: usize,
    pub meta_replicas: usize,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub access_key: String,
    pub secret_key: String,
}

impl Cluster {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn next_partition_id(&mut self, kind: NodeKind) -> u64 {
        let last = match kind {
            NodeKind::Meta => &mut self.last_meta_partition_id,
            NodeKind::Data => &mut self.last_data_partition_id,
        };
        *last += 1;
        *last
    }

    pub fn nodes_of(&self, kind: NodeKind) -> impl Iterator<Item = &NodeRecord> {
        self.nodes.iter().filter(move |node| node.kind == kind)
    }

    pub fn partitions_of(&self, kind: NodeKind) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(move |p| p.kind == kind)
    }

    pub fn node(&self, kind: NodeKind, addr: &str) -> Option<&NodeRecord> {
        self.nodes_of(kind).find(|node| node.peer.addr == addr)
    }

    /// Returns the node's id. A `node_set` of 0 leaves the choice to the master.
    pub fn add_node(&mut self, mut node: NodeRecord, set_capacity: usize) -> Result<u64, String> {
        if let Some(known) = self.node(node.kind, &node.peer.addr) {
            return known.check_return(&node).map(|()| known.peer.id);
        }
        let zone_media = self.zones.entry(node.zone.clone()).or_default();
        if node.kind == NodeKind::Data {
            if ![0, node.media_type].contains(zone_media) {
                let new = node.media_type;
                return Err(format!("zone mediaType not equalt old, new {new}, old {zone_media}"));
            }
            *zone_media = node.media_type;
        }
        if node.node_set == 0 {
            node.node_set = self.set_with_room(node.kind, &node.zone, set_capacity);
        } else if self.node_sets.get(&node.node_set) != Some(&node.zone) {
            return Err(format!("set {} not found", node.node_set));
        }
        node.peer.id = self.next_id();
        self.nodes.push(node);
        Ok(self.last_id)
    }

    /// The zone's emptiest node set, or a new one if all are full.
    pub fn set_with_room(&mut self, kind: NodeKind, zone: &str, capacity: usize) -> u64 {
        let sets = self.node_sets.iter().filter(|(_, of)| *of == zone);
        let size = |set| self.nodes_of(kind).filter(|n| n.node_set == set).count();
        match sets.map(|(&set, _)| (size(set), set)).min() {
            Some((size, set)) if size < capacity => set,
            _ => {
                let set = self.next_id();
                self.zones.entry(zone.to_owned()).or_default();
                self.node_sets.insert(set, zone.to_owned());
                set
            }
        }
    }
}

impl NodeRecord {
    /// Whether this node may register again as `new`.
    fn check_return(&self, new: &NodeRecord) -> Result<(), String> {
        let changed = |what, new: &dyn ToString, old: &dyn ToString| {
            let (new, old) = (new.to_string(), old.to_string());
            Err(format!("{what} not equalt old, new {new}, old {old}"))
        };
        // For a metanode, CubeFS compares the node set's id with the node's.
        let expected_set = match self.kind {
            NodeKind::Meta => self.peer.id,
            NodeKind::Data => self.node_set,
        };
        if ![0, expected_set].contains(&new.node_set) {
            Err(format!("addr already in nodeset [{}]", self.peer.addr))
        } else if self.kind == NodeKind::Data && new.zone != self.zone {
            changed("zoneName", &new.zone, &self.zone)
        } else if new.media_type != self.media_type {
            changed("mediaType", &new.media_type, &self.media_type)
        } else {
            Ok(())
        }
    }
}
