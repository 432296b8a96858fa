//! The gates around a restart: whether an instance may stop now, and whether it is fully back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::bootstrap;
use crate::block::{Block, Reason};
use crate::health;
use crate::instance::Instance;
use crate::ledger::Record;
use crate::names::{PartitionId, list};
use crate::observed::{State, Track};
use crate::role::Role;
use crate::world::{Sighting, World};

/// With fewer members, a raft group loses its majority when one stops.
const SAFE_GROUP: usize = 3;

/// What was already wrong before a restart, and so is not held against it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    pub unwell: BTreeSet<PartitionId>,
    pub missing: BTreeSet<PartitionId>,
}

impl Baseline {
    pub fn take(world: &World<'_>, instance: &Instance) -> Self {
        let track = world.track(instance.key).filter(|track| track.probe.loaded.is_ok());
        Self {
            unwell: unwell(world, instance.role()).unwrap_or_default(),
            missing: track.map(Track::missing).unwrap_or_default(),
        }
    }
}

fn unwell(world: &World<'_>, role: Role) -> Result<BTreeSet<PartitionId>, Block> {
    if !role.is_node() {
        return Ok(BTreeSet::new());
    }
    let fresh = world.observed.masters.as_ref().is_some_and(|seen| world.is_fresh(seen.at));
    let diagnosis = world.masters()?.unwell.as_ref().filter(|_| fresh).and_then(|unwell| unwell.get(&role));
    diagnosis.cloned().ok_or_else(|| Block::checking("the partitions"))
}

/// Whether stopping the instance can take nothing away, so that it needs no turn and no gate.
pub fn is_unavailable(world: &World<'_>, sighting: &Sighting<'_>) -> bool {
    let (record, instance) = (sighting.record, sighting.instance());
    let Some(container) = sighting.container.filter(|container| container.state == State::Running) else { return true };
    let track = world.track(instance.key).filter(|track| track.probe.run.as_ref() == Some(&container.run));
    let silent = track.is_some_and(|track| track.probe.loaded.is_err());
    let never_came_up =
        record.heard_run.as_ref() != Some(&container.run) && record.ready_as.as_ref() != Some(&instance.hash);
    // It may have become ready, and been given data, while no operator was looking.
    let holds_nothing = || match instance.role() {
        Role::Master => bootstrap::prove_empty(world).is_ok(),
        Role::ObjectNode => false,
        Role::MetaNode | Role::DataNode => sighting.partition_places().all(|(_, directory)| !directory.has_held_data),
    };
    world.require_fresh(instance).is_ok()
        && ((silent && never_came_up) || (record.ready_as.is_none() && holds_nothing()))
}

/// Passes once the instance serves, has caught up, and lacks no partition beyond `excused`.
fn require_whole(world: &World<'_>, record: &Record, excused: &BTreeSet<PartitionId>) -> Result<(), Block> {
    let serving = health::serving(world, record)?;
    let missing = &serving.track.missing() - excused;
    if !missing.is_empty() {
        return Err(Block::wait(Reason::Degraded, format!("it has not loaded partitions {}", list(missing))));
    }
    if record.caught_up_run.as_ref() != Some(&serving.container.run) || serving.track.falls_behind {
        let what = if record.applied.role().is_node() {
            format!("partitions {}", list(serving.track.lagging()))
        } else {
            "its log".into()
        };
        return Err(Block::wait(Reason::CatchingUp, format!("catching up on {what}")));
    }
    world.require_fresh(&record.applied)
}

/// The first members of a role that are not whole, found once for all of its restarts.
pub struct Peers {
    down: Vec<(Option<crate::names::InstanceKey>, Block)>,
}

impl Peers {
    pub fn of(world: &World<'_>, role: Role) -> Self {
        let records = &world.ledger.records;
        let down = |who: String, block: Block| match block.reason {
            Reason::Checking => block,
            _ => Block::wait(Reason::PeerDown, format!("waiting for {who} to be whole again: {}", block.message)),
        };
        let recorded = records.values().filter(|peer| peer.applied.role() == role).filter_map(|peer| {
            let mut block = down(peer.applied.label(), require_whole(world, peer, &BTreeSet::new()).err()?);
            let masked = world.sight(peer).ok().and_then(|seen| seen.home()).map_or(&[][..], |home| &home.masked);
            if block.reason == Reason::PeerDown
                && world.sight(peer).is_ok_and(|seen| health::drift(world, &seen).is_none())
                && !masked.is_empty()
            {
                block.remedy =
                    Some(format!("mount {} on {}, then run `adm wait`", list(masked), peer.applied.host.name));
            }
            Some((Some(peer.applied.key), block))
        });
        let members = world.ledger.cluster.formation.iter().flat_map(|formation| formation.members.values());
        let never_started =
            members.filter(|member| member.role == role && !records.contains_key(member)).map(|member| {
                (None, down(member.to_string(), Block::wait(Reason::NotRunning, "it has never been started")))
            });
        // Of two, at least one is not the instance in question.
        Self { down: recorded.chain(never_started).take(2).collect() }
    }
}

/// One instance of a role may stop while all the others are whole, on fresh evidence.
pub fn ok_to_stop(world: &World<'_>, instance: &Instance, peers: &Peers) -> Result<(), Block> {
    require_redundancy(world, instance)?;
    if let Some((_, block)) = peers.down.iter().find(|(peer, _)| *peer != Some(instance.key)) {
        return Err(block.clone());
    }
    world.require_fresh(instance)?;
    let unwell = unwell(world, instance.role())?;
    // A node that does not answer is itself why its partitions are unwell.
    let loaded = world.track(instance.key).and_then(|track| track.probe.loaded.as_ref().ok());
    let at_risk: Vec<_> =
        loaded.into_iter().flat_map(|loaded| loaded.keys()).filter(|id| unwell.contains(id)).collect();
    if at_risk.is_empty() {
        return Ok(());
    }
    Err(Block::wait(
        Reason::PartitionsUnwell,
        format!("its partitions {} lack a leader or a replica, or are being repaired", list(at_risk)),
    ))
}

fn require_redundancy(world: &World<'_>, instance: &Instance) -> Result<(), Block> {
    if world.ledger.blueprint().is_some_and(|blueprint| blueprint.policy.allow_downtime) {
        return Ok(());
    }
    let masters = world.ledger.cluster.formation.as_ref().map_or(0, |formation| formation.members.len());
    let loaded = world.track(instance.key).and_then(|track| track.probe.loaded.as_ref().ok());
    let thin: Vec<_> =
        loaded.into_iter().flatten().filter(|(_, replicas)| **replicas < SAFE_GROUP).map(|(id, _)| id).collect();
    let message = if instance.role() == Role::Master && masters < SAFE_GROUP {
        match bootstrap::prove_empty(world) {
            Ok(()) => return Ok(()),
            Err(block) if block.reason == Reason::Checking => return Err(block),
            Err(_) => format!("the cluster has fewer than {SAFE_GROUP} masters, and is down while one restarts"),
        }
    } else if instance.role().is_node() && !thin.is_empty() {
        format!("partitions {} have fewer than {SAFE_GROUP} replicas, and are down while it restarts", list(thin))
    } else {
        return Ok(());
    };
    Err(Block::hold(
        Reason::DowntimeNotAllowed,
        message,
        "set `rollout.allowDowntime: true` in the Cluster manifest, or undo the change",
    ))
}

/// Whether a restarted instance is back: running as told, whole, and the cluster no worse than before.
pub fn is_back(world: &World<'_>, record: &Record, before: &Baseline) -> Result<(), Block> {
    if health::drift(world, &world.sight(record)?).is_some() {
        return Err(Block::wait(Reason::InProgress, "it has not been restarted yet"));
    }
    require_whole(world, record, &before.missing)?;
    let worse = &unwell(world, record.applied.role())? - &before.unwell;
    if worse.is_empty() {
        return Ok(());
    }
    Err(Block::wait(Reason::PartitionsUnwell, format!("partitions {} have not recovered yet", list(worse))))
}
