//! The parts of CubeFS's answers that adm reads. Go writes an empty list as `null`.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use adm_controllers::names::{ClusterName, InstanceKey, MasterId, NodeId, PartitionId};
use adm_controllers::observed::{MASTER_GROUP, MastersView, RaftProgress, Standing};
use adm_controllers::role::Role;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use super::{Error, Partitions, Replica};

/// The masters say 0 for success, and the nodes 200.
const SUCCESS: [i64; 2] = [0, 200];

fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub fn unwrap<T: DeserializeOwned>(status: u16, body: &[u8]) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Envelope {
        code: i64,
        #[serde(default)]
        msg: String,
        #[serde(default)]
        data: Json,
    }
    if status != 200 {
        return Err(Error::Http { status, body: String::from_utf8_lossy(body).trim().chars().take(200).collect() });
    }
    match serde_json::from_slice(body)? {
        Envelope { code, data, .. } if SUCCESS.contains(&code) => Ok(serde_json::from_value(data)?),
        Envelope { code, msg, .. } => Err(Error::Refused { code, message: msg }),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct GetIp {
    pub cluster: ClusterName,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Cluster {
    name: ClusterName,
    leader_addr: String,
    #[serde(default, deserialize_with = "or_empty")]
    vol_stat_info: Vec<IgnoredAny>,
}

impl Cluster {
    pub fn view(self, via: InstanceKey) -> MastersView {
        let leader = self.leader_addr.parse().ok();
        let leader = leader.map(|address: SocketAddrV4| InstanceKey {
            role: Role::Master,
            ip: *address.ip(),
            listen: address.port(),
        });
        MastersView { via, name: self.name, leader, has_volumes: !self.vol_stat_info.is_empty(), unwell: None }
    }
}

/// Of either kind of partition.
#[derive(Deserialize)]
pub struct Diagnosis {
    #[serde(rename = "CorruptDataPartitionIDs", alias = "CorruptMetaPartitionIDs", deserialize_with = "or_empty")]
    leaderless: Partitions,
    #[serde(
        rename = "LackReplicaDataPartitionIDs",
        alias = "LackReplicaMetaPartitionIDs",
        deserialize_with = "or_empty"
    )]
    lacking: Partitions,
    #[serde(
        rename = "BadReplicaDataPartitionIDs",
        alias = "BadReplicaMetaPartitionIDs",
        default,
        deserialize_with = "or_empty"
    )]
    bad: Partitions,
    #[serde(rename = "BadDataPartitionInfos", alias = "BadMetaPartitionIDs", default, deserialize_with = "or_empty")]
    repairing: Vec<Repairs>,
}

#[derive(Deserialize)]
struct Repairs {
    #[serde(rename = "PartitionInfos", default, deserialize_with = "or_empty")]
    data: Vec<Repair>,
    #[serde(rename = "PartitionIDs", default, deserialize_with = "or_empty")]
    meta: Partitions,
}

#[derive(Deserialize)]
struct Repair {
    #[serde(rename = "PartitionID")]
    id: PartitionId,
}

impl Diagnosis {
    pub fn unwell(self) -> Partitions {
        let repairing = self
            .repairing
            .into_iter()
            .flat_map(|repairs| repairs.data.into_iter().map(|repair| repair.id).chain(repairs.meta));
        [self.leaderless, self.lacking, self.bad].into_iter().flatten().chain(repairing).collect()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node {
    #[serde(rename = "ID")]
    id: NodeId,
    is_active: bool,
    is_write_able: bool,
    report_time: String,
    total_weight: u64,
    #[serde(alias = "PersistenceMetaPartitions", deserialize_with = "or_empty")]
    persistence_data_partitions: Partitions,
    #[serde(default, deserialize_with = "or_empty")]
    bad_disks: Vec<String>,
    #[serde(default, deserialize_with = "or_empty")]
    lost_disks: Vec<String>,
}

impl From<Node> for Standing {
    fn from(node: Node) -> Self {
        Self {
            id: node.id,
            active: node.is_active,
            heard: Some(node.report_time),
            writable: node.is_write_able,
            capacity: node.total_weight,
            partitions: node.persistence_data_partitions,
            bad_disks: [node.bad_disks, node.lost_disks].concat(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Raft {
    leader: u64,
    commit: u64,
    applied: u64,
    stopped: bool,
    #[serde(default)]
    restoring_snapshot: bool,
    #[serde(default, deserialize_with = "or_empty")]
    replicas: BTreeMap<MasterId, Follower>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Follower {
    r#match: u64,
    active: bool,
    last_active: String,
    snapshoting: bool,
}

impl Raft {
    pub fn replica(&self) -> Option<Replica> {
        let running = !self.stopped && !self.restoring_snapshot && self.leader != 0;
        running.then_some(Replica { leader: self.leader, commit: self.commit, applied: self.applied })
    }

    pub fn member(&self, id: MasterId) -> Option<(Standing, Option<RaftProgress>)> {
        let (follower, leads) = (self.replicas.get(&id)?, id == self.leader);
        let standing = Standing {
            id,
            active: follower.active || leads,
            heard: (!leads).then(|| follower.last_active.clone()),
            writable: true,
            capacity: 0,
            partitions: [MASTER_GROUP].into(),
            bad_disks: Vec::new(),
        };
        Some((
            standing,
            (!follower.snapshoting).then_some(RaftProgress { applied: follower.r#match, leader_commit: self.commit }),
        ))
    }
}

#[derive(Deserialize)]
pub struct DataPartitions {
    #[serde(deserialize_with = "or_empty")]
    pub partitions: Vec<Partition>,
}

#[derive(Deserialize)]
pub struct Partition {
    #[serde(alias = "partition_id")]
    id: PartitionId,
    #[serde(alias = "peers", default, deserialize_with = "or_empty")]
    replicas: Vec<IgnoredAny>,
}

pub fn replica_counts(partitions: impl IntoIterator<Item = Partition>) -> BTreeMap<PartitionId, usize> {
    partitions.into_iter().map(|partition| (partition.id, partition.replicas.len())).collect()
}

#[cfg(test)]
mod tests;
