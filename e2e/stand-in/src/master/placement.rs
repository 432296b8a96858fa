//! Which nodes get a new partition.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::Volume;
use super::view::View;
use crate::protocol::{NodeKind, Peer, ip_of};

/// Picks writable nodes, inside one node set unless the volume crosses zones.
/// Successive values of `turn` spread partitions over sets and nodes.
pub fn choose(
    view: &View,
    volume: &Volume,
    kind: NodeKind,
    turn: usize,
) -> Result<Vec<Peer>, String> {
    let replicas = volume.replicas(kind);
    let mut sets = BTreeMap::<u64, Vec<&Peer>>::new();
    for node in view.cluster.nodes_of(kind) {
        if volume.may_use(node) && view.takes_partitions(node) {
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
    let (pool, round) = (&pools[turn % pools.len()], turn / pools.len());
    // Each partition begins where the last one ended, as CubeFS's carry weights have it with equal nodes.
    let chosen = pool
        .iter()
        .cycle()
        .skip(round * replicas % pool.len())
        .take(replicas);
    let mut peers: Vec<Peer> = chosen.map(|&peer| peer.clone()).collect();
    // The first one leads.
    peers.rotate_left(round % replicas);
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
