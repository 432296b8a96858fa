//! The masters of a cluster, and how servers are told of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::model::names::{ClusterName, InstanceKey, MasterId};
use crate::model::role::Role;

/// What a cluster is formed with, and every server must agree on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Formation {
    pub name: ClusterName,
    pub members: BTreeMap<MasterId, InstanceKey>,
    /// The masters' `raftPartitionCanUseDifferentPort`, which cannot be turned off again.
    pub different_raft_ports: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberChange {
    pub joins: bool,
    pub id: MasterId,
    pub key: InstanceKey,
}

/// The `masterAddr` of every other role.
pub fn addresses(formation: &Formation, of: Role) -> Json {
    let all: Vec<_> = formation
        .members
        .values()
        .map(|member| member.address().to_string())
        .collect();
    if of.is_server() {
        all.into()
    } else {
        all.join(",").into()
    }
}

/// A master that is about to join lists the members and itself.
pub fn peers(formation: &Formation, own_id: Option<MasterId>, own_key: InstanceKey) -> Json {
    let mut members = formation.members.clone();
    members.extend(own_id.map(|id| (id, own_key)));
    members
        .iter()
        .map(|(id, member)| format!("{id}:{}", member.address()))
        .collect::<Vec<_>>()
        .join(",")
        .into()
}
