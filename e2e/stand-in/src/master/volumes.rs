//! `/admin/createVol`: checks, placement, and creating the partitions on their nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde_json::Value;

use super::cluster::{Cluster, NodeRecord, User, Volume};
use super::failure::Failure;
use super::raft::Raft;
use super::view::View;
use crate::http::{self, Request};
use crate::parallel;
use crate::protocol::{NewReplica, NodeKind, Partition, Peer, ip_of};
use crate::timing::SLOW_CALL;

pub fn create(raft: &Raft, view: &View, request: &Request) -> Result<Value, Failure> {
    let name = request.param("name");
    if !is_volume_name(&name) {
        return Err(Failure::bad_parameter("name"));
    }
    let mut volume = read_volume(view, request)?;
    let meta_count = number(request, "mpCount", 3, 1..=100)?;
    let data_count = number(request, "dpCount", 3, 3..=200)?;
    let failed = |cause: &str| {
        let cluster = &view.settings.cluster_name;
        Failure::internal(format!("action[createVol], clusterID[{cluster}] name:{name}, err:{cause}"))
    };
    let check_unique = |cluster: &Cluster| match cluster.volumes.get(&name) {
        Some(_) => Err(failed("duplicate vol")),
        None => Ok(()),
    };

    // The ids are committed first, so that a failure on a node can never lead to their reuse.
    let partitions = raft.change(|cluster| {
        check_unique(cluster)?;
        let kinds = std::iter::repeat_n(NodeKind::Meta, meta_count);
        let kinds = kinds.chain(std::iter::repeat_n(NodeKind::Data, data_count));
        let plan = |kind| {
            let id = cluster.next_partition_id(kind);
            Ok(Partition {
                kind,
                id,
                volume: name.clone(),
                epoch: 0,
                peers: place(view, &volume, kind, id as usize).map_err(|cause| failed(&cause))?,
            })
        };
        kinds.map(plan).collect::<Result<Vec<_>, Failure>>()
    })?;
    let mut replicas = Vec::new();
    for partition in &partitions {
        let create = |peer: &Peer| {
            let node = view.cluster.node(partition.kind, &peer.addr);
            let disabled_disks = node.map(|node| node.drain.disabled_disks.clone()).unwrap_or_default();
            let order = NewReplica { partition: partition.clone(), disabled_disks };
            http::call::<String>(&peer.addr, "/createPartition", &order, SLOW_CALL)
        };
        for (peer, disk) in partition.peers.iter().zip(parallel::map(&partition.peers, create)) {
            replicas.push((partition, peer, disk.map_err(|cause| failed(&cause))?));
        }
    }
    raft.change(|cluster| {
        check_unique(cluster)?;
        for (partition, peer, disk) in replicas {
            let node = cluster.node_mut(partition.kind, &peer.addr).map_err(|gone| failed(&gone.message))?;
            node.replica_disks.insert(partition.id, disk);
        }
        volume.id = cluster.next_id();
        let owner = cluster.users.entry(volume.owner.clone());
        owner.or_insert_with(new_user);
        cluster.volumes.insert(name.clone(), volume);
        cluster.partitions.extend(partitions.iter().cloned());
        Ok(())
    })?;
    let done = format!("create vol[{name}] successfully, has allocate [{data_count}] data partitions");
    Ok(done.into())
}

fn read_volume(view: &View, request: &Request) -> Result<Volume, Failure> {
    let owner = request.param("owner");
    if !is_owner_name(&owner) {
        return Err(Failure::bad_parameter("owner"));
    }
    let cross_zone = request.param("crossZone") == "true";
    Ok(Volume {
        id: 0,
        owner,
        capacity_gib: number(request, "capacity", 0, 1..=usize::MAX)? as u64,
        data_replicas: number(request, "replicaNum", 3, 1..=3)?,
        meta_replicas: if view.settings.single_node_mode { 1 } else { 3 },
        zone: check_zone(&view.cluster, request.param("zoneName"), cross_zone)
            .map_err(|problem| Failure::internal(format!("action[checkZoneName] {problem}")))?,
        cross_zone,
    })
}

fn number(request: &Request, key: &str, default: usize, allowed: RangeInclusive<usize>) -> Result<usize, Failure> {
    let value = match request.param(key).as_str() {
        "" => Some(default),
        text => text.parse().ok(),
    };
    let value = value.filter(|value| allowed.contains(value));
    value.ok_or(Failure::bad_parameter(key))
}

fn is_volume_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    (3..=63).contains(&name.len())
        && name.starts_with(plain)
        && name.ends_with(plain)
        && name.chars().all(|c| plain(c) || "_.-".contains(c))
}

fn is_owner_name(name: &str) -> bool {
    name.len() <= 21
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The volume's zones, joined by commas. Empty means all of them.
fn check_zone(cluster: &Cluster, zone: String, cross_zone: bool) -> Result<String, &'static str> {
    let names: Vec<_> = zone.split(',').filter(|name| !name.is_empty()).collect();
    let exists = |name: &&str| cluster.zones.contains_key(*name);
    match (cross_zone, names.len()) {
        (false, 0) if exists(&"default") => Ok("default".to_owned()),
        (false, 0) => Err("the vol is not cross zone and didn't set zone name,but there's no default zone"),
        (false, 2..) => Err("vol specified zoneName need cross zone"),
        (true, 1) => Err("vol use specified single zoneName conflit with cross zone flag"),
        (true, _) if cluster.zones.len() < 2 => Err("cluster has one zone,can't cross zone"),
        _ if !names.iter().all(exists) => Err("zone not exists"),
        _ => Ok(zone),
    }
}

/// Picks writable nodes, inside one node set unless the volume crosses zones.
/// Successive values of `turn` spread partitions over sets and nodes.
fn place(view: &View, volume: &Volume, kind: NodeKind, turn: usize) -> Result<Vec<Peer>, String> {
    let replicas = volume.replicas(kind);
    let in_zone = |node: &NodeRecord| volume.zone.is_empty() || volume.zone.split(',').any(|zone| zone == node.zone);
    let mut sets = BTreeMap::<u64, Vec<&Peer>>::new();
    for node in view.cluster.nodes_of(kind) {
        if in_zone(node) && view.takes_partitions(node) {
            sets.entry(node.node_set).or_default().push(&node.peer);
        }
    }
    let mut pools: Vec<_> = sets.into_values().collect();
    if volume.cross_zone {
        pools = vec![interleave(&pools)];
    }
    pools.retain(|pool| pool.len() >= replicas);
    if pools.is_empty() {
        let route = kind.route().trim_start_matches('/');
        return Err(format!("no node set has {replicas} writable {route}s"));
    }
    let pool = pools[turn % pools.len()].iter().cycle();
    let chosen = pool.skip(turn / pools.len()).take(replicas);
    let peers: Vec<Peer> = chosen.map(|&peer| peer.clone()).collect();
    let hosts: BTreeSet<_> = peers.iter().map(|peer| ip_of(&peer.addr)).collect();
    if hosts.len() < replicas && !view.settings.replicas_may_share_a_host {
        return Err("multiple replicas on same machine are not allowed".to_owned());
    }
    Ok(peers)
}

fn interleave<'a>(pools: &[Vec<&'a Peer>]) -> Vec<&'a Peer> {
    let longest = pools.iter().map(Vec::len).max().unwrap_or(0);
    let round = |n| pools.iter().filter_map(move |pool| pool.get(n));
    (0..longest).flat_map(round).copied().collect()
}

fn new_user() -> User {
    let key = |length| (0..length).map(|_| fastrand::alphanumeric()).collect();
    User { access_key: key(16), secret_key: key(32) }
}
