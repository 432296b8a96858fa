//! Listing node sets, resizing them, and moving nodes between them.

use serde_json::{Value, json};

use super::cluster::{Cluster, NodeSet};
use super::failure::Failure;
use super::view::View;
use super::{Master, params};
use crate::http::Request;
use crate::protocol::NodeKind::{Data, Meta};

/// An empty `zone` means all.
pub fn list(view: &View, zone: &str) -> Result<Value, Failure> {
    if !zone.is_empty() && !view.cluster.zones.contains_key(zone) {
        return Err(Failure::no_zone(zone));
    }
    let summary = |(&id, set): (&u64, &NodeSet)| {
        let members = |kind| view.cluster.nodes_in_set(kind, id);
        let open = |kind| {
            members(kind)
                .filter(|node| view.takes_partitions(node))
                .count()
        };
        json!({
            "ID": id, "Capacity": set.capacity, "Zone": set.zone,
            "MetaNodeNum": members(Meta).count(), "DataNodeNum": members(Data).count(),
            "CanAllocMetaNodeCnt": open(Meta), "CanAllocDataNodeCnt": open(Data),
        })
    };
    let sets = view.cluster.node_sets.iter();
    Ok(sets
        .filter(|(_, set)| zone.is_empty() || set.zone == zone)
        .map(summary)
        .collect())
}

/// The capacity may be less than the set's size.
pub fn set_capacity(master: &Master, request: &Request) -> Result<Value, Failure> {
    let capacity = params::required(request, "count")?;
    if !(3..=100).contains(&capacity) {
        return Err(Failure::refused(format!(
            "capcity [{capacity}] value out of scope"
        )));
    }
    master.raft.change(|cluster| {
        named_set(cluster, request)?.1.capacity = capacity;
        Ok("set nodesetinfo successfully".into())
    })
}

/// Ignores the capacity and moves no data. Repeating the call is an error.
pub fn move_node(master: &Master, request: &Request) -> Result<Value, Failure> {
    let (addr, kind) = (request.param("addr"), params::node_type(request)?);
    master.raft.change(|cluster| {
        let (id, _) = named_set(cluster, request)?;
        let node = cluster
            .node_mut(kind, &addr)
            .ok()
            .filter(|node| node.zone == params::zone(request));
        let node = node.ok_or(Failure::refused(format!("addr {addr} not found")))?;
        if node.node_set == id {
            return Err(Failure::refused("addr belong to same nodeset"));
        }
        node.node_set = id;
        Ok("update node setid successfully".into())
    })
}

fn named_set<'a>(
    cluster: &'a mut Cluster,
    request: &Request,
) -> Result<(u64, &'a mut NodeSet), Failure> {
    let (id, zone) = (params::required(request, "id")?, params::zone(request));
    let set = cluster
        .node_sets
        .get_mut(&id)
        .filter(|set| set.zone == zone);
    Ok((
        id,
        set.ok_or(Failure::refused(format!(
            "nodesetId [{id}] not found in zone [{zone}]"
        )))?,
    ))
}
