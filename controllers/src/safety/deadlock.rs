//! Nodes that each need a restart, and wait for one another. No order keeps every quorum, so a person must accept a pause.

use std::collections::BTreeSet;

use super::replicas::Replicas;
use super::{health, stop};
use crate::model::block::{Block, Reason};
use crate::model::names::{InstanceKey, PartitionId, list};
use crate::state::records::Record;
use crate::state::world::World;

/// The hold for whoever waits for `peer`, if that is one of such nodes.
pub fn around(world: &World<'_>, replicas: &Replicas<'_>, peer: InstanceKey) -> Option<Block> {
    // It runs without a disk that is back, or counts as down for a restart that was begun and never made.
    let needs_restart = |record: &&Record| {
        let key = record.applied.key;
        let listed = world.listed(record.applied.key);
        replicas
            .trouble(key)
            .is_none_or(|trouble| trouble.reason == Reason::AwaitingTurn)
            && listed
                .into_iter()
                .flatten()
                .any(|id| !replicas.is_up(key, *id))
            && world
                .sight(record)
                .is_ok_and(|seen| health::drift(world, &seen).is_some())
    };
    if !peer.role.is_node() {
        return None;
    }
    world.ledger.records.get(&peer).filter(needs_restart)?;

    let at_risk = |node: &Record, other: InstanceKey| {
        let is_waived = |id: &PartitionId| {
            node.waived
                .as_ref()
                .is_some_and(|waived| waived.contains(id))
        };
        let is_short = |id| {
            other != node.applied.key
                && replicas.holders(id).contains(&other)
                && !replicas.is_up(other, id)
        };
        let mut ids = stop::at_stake(world, node.applied.key);
        ids.retain(|id| is_short(*id) && !is_waived(id));
        ids
    };
    let waits = |node: &Record, other: &Record| !at_risk(node, other.applied.key).is_empty();
    let candidates: Vec<_> = world
        .ledger
        .records
        .of_role(peer.role)
        .filter(needs_restart)
        .collect();
    let mut nodes = candidates.clone();
    while let Some(free) = nodes.iter().position(|node| {
        !(nodes.iter().any(|other| waits(node, other))
            && nodes.iter().any(|other| waits(other, node)))
    }) {
        nodes.remove(free);
    }

    if !nodes.iter().any(|node| node.applied.key == peer) {
        return None;
    }
    let first = nodes.first()?;
    let paused: BTreeSet<_> = candidates
        .iter()
        .flat_map(|other| at_risk(first, other.applied.key))
        .collect();
    let ids = Vec::from_iter(paused.iter().map(ToString::to_string)).join(",");
    Some(Block::hold(
        Reason::PeerDown,
        format!(
            "{} each need a restart, and wait for one another",
            list(nodes.iter().map(|it| it.applied.label()))
        ),
        format!(
            "let some partitions pause for one restart: `adm override {} --partitions {ids}`",
            first.applied.label()
        ),
    ))
}
