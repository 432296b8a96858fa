//! A node's record: its registration and its read-only flag.

use std::net::SocketAddrV4;

use serde_json::Value;

use super::cluster::NodeRecord;
use super::failure::Failure;
use super::{Master, media, params};
use crate::http::Request;
use crate::protocol::{NodeKind, Peer};

/// Also for a node that does not run yet, which is how one is put in a chosen node set.
pub fn add(master: &Master, kind: NodeKind, request: &Request) -> Result<Value, Failure> {
    let addr = request.param("addr");
    if !(addr.parse::<SocketAddrV4>()).is_ok_and(|addr| addr.port() >= 1024) {
        return Err(Failure::bad_parameter("addr"));
    }
    let refusal = |cause: String| match kind {
        NodeKind::Meta => Failure::internal(cause),
        NodeKind::Data => Failure::internal(format!(
            "add datanode failed, err {cause}, hint DataNode mediaType not match"
        )),
    };
    let raft_heartbeat = request.param("heartbeatPort");
    let raft_replica = request.param("replicaPort");
    let mut node = NodeRecord {
        kind,
        peer: Peer {
            id: 0,
            addr,
            raft_heartbeat,
            raft_replica,
        },
        zone: params::zone(request),
        node_set: params::optional(request, "id")?.unwrap_or(0),
        media_type: 0,
        read_only: false,
        disks: Vec::new(),
        replica_disks: Default::default(),
        drain: Default::default(),
    };
    let claimed_media = params::optional(request, "mediaType")?.unwrap_or(0);
    master.raft.change(|cluster| {
        cluster.different_raft_ports |= master.settings.different_raft_ports;
        if kind == NodeKind::Data {
            node.media_type =
                media::of_datanode(cluster, &node.zone, claimed_media).map_err(refusal)?;
        }
        let id = cluster.add_node(node, master.settings.node_set_capacity);
        id.map(Value::from).map_err(refusal)
    })
}

pub fn add_lcnode(master: &Master, request: &Request) -> Result<Value, Failure> {
    let addr = params::required::<SocketAddrV4>(request, "addr")?.to_string();
    master.raft.change(|cluster| {
        let id = cluster
            .lcnodes
            .get(&addr)
            .copied()
            .unwrap_or_else(|| cluster.next_id());
        cluster.lcnodes.insert(addr, id);
        Ok(id.into())
    })
}

pub fn set_read_only(master: &Master, request: &Request) -> Result<Value, Failure> {
    let addr: String = params::required(request, "addr")?;
    let kind = params::node_type(request)?;
    let read_only = params::switch(request, "rdOnly")?.ok_or(Failure::bad_parameter("rdOnly"))?;
    master.raft.change(|cluster| {
        // Code 2, not 12 or 13.
        let unknown = |_| Failure::refused(format!("[setNodeRdOnly] node {addr} is not exist"));
        cluster.node_mut(kind, &addr).map_err(unknown)?.read_only = read_only;
        Ok(format!("[setNodeRdOnlyHandler] set node {addr} to rdOnly({read_only}) success").into())
    })
}
