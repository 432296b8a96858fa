//! When a batch of a drain is over, and when its node has left.
//!
//! CubeFS drops a replica before it builds the new one. Its own pause stops that repair half-way, and
//! its cancel leaves the partition a replica short. So adm uses neither: it asks for a few partitions
//! at a time, and pauses or cancels by not asking for more.

use crate::model::event::Event;
use crate::model::names::{InstanceKey, PartitionId};
use crate::model::role::Role;
use crate::model::time::Timestamp;
use crate::safety::health;
use crate::safety::stop::SAFE_GROUP;
use crate::state::ledger::Ledger;
use crate::state::observed::{DrainProgress, Observed};
use crate::state::operation::{OperationState, Purpose};
use crate::state::records::Record;
use crate::state::world::World;

/// For datanodes, as many as the masters move at once in a nodeset. Metadata moves in their default batches.
pub fn batch_size(role: Role) -> usize {
    if role == Role::DataNode { 10 } else { 3 }
}

/// `None` while the batch goes on.
fn outcome(world: &World<'_>, record: &Record) -> Option<Result<(), String>> {
    let (key, batch) = (record.applied.key, record.batch()?);
    world.masters_after_step(key).ok()?;
    let (track, listed) = (world.track(key)?, world.listed(key)?);
    if key.role == Role::DataNode && track.standing().is_some() {
        match track.probe.drain.as_ref()? {
            DrainProgress::Running => return None,
            DrainProgress::Failed(cause) => return Some(Err(cause.clone())),
            // The masters drop an emptied node at their next check, which asking again would put off.
            DrainProgress::Done if batch.disk.is_none() && listed.is_empty() => return None,
            DrainProgress::Done | DrainProgress::Idle => {}
        }
    }
    let diagnosis = world.diagnosis(key.role).ok()?;
    let mut moved = batch.partitions.iter().filter(|id| !listed.contains(id));
    if batch
        .partitions
        .iter()
        .any(|id| diagnosis.repairing.contains(id))
    {
        return None;
    }
    let is_unwell =
        |id: &&PartitionId| diagnosis.unwell.contains(id) && !awaits_restart(world, key.role, **id);
    let Some(unwell) = moved.find(is_unwell) else {
        return Some(Ok(()));
    };
    (key.role == Role::MetaNode && is_short(world, key, *unwell)).then(|| {
        Err(format!(
            "partition {unwell} lost its replica there and got no new one; give it one with the masters' \
             `/metaReplica/add?id={unwell}&addr=IP:PORT`"
        ))
    })
}

/// Whether a node lacks the partition until it restarts for a disk that is back. No node restarts during a batch.
fn awaits_restart(world: &World<'_>, role: Role, partition: PartitionId) -> bool {
    world.ledger.records.of_role(role).any(|node| {
        world
            .track(node.applied.key)
            .is_some_and(|track| track.lacks(partition))
            && world
                .sight(node)
                .is_ok_and(|seen| health::disk_that_is_back(world, &seen).is_some())
    })
}

/// Whether the masters have listed the partition on too few nodes since `source` was last drained.
fn is_short(world: &World<'_>, source: InstanceKey, partition: PartitionId) -> bool {
    let asked = world
        .observed
        .steps
        .get(&source)
        .and_then(|attempts| attempts.finished);
    let holds = |record: &Record| {
        let key = record.applied.key;
        let is_current = world
            .observed
            .tracks
            .get(&key)
            .is_some_and(|seen| world.is_fresh(seen.at) && Some(seen.at) > asked);
        !is_current
            || world
                .listed(key)
                .is_none_or(|listed| listed.contains(&partition))
    };
    world
        .ledger
        .records
        .of_role(source.role)
        .filter(|record| holds(record))
        .count()
        < SAFE_GROUP
}

pub(crate) fn end_batches(ledger: &mut Ledger, observed: &Observed, now: Timestamp) -> Vec<Event> {
    let world = World::new(ledger, observed, now);
    let ended: Vec<_> = ledger
        .records
        .iter()
        .filter_map(|(key, record)| Some((*key, outcome(&world, record)?)))
        .collect();
    let mut events = Vec::new();
    for (key, outcome) in ended {
        if let Some(drain) = ledger
            .records
            .get_mut(&key)
            .and_then(|record| record.drain.as_mut())
        {
            drain.batch = None;
        }
        events.extend(
            outcome
                .err()
                .and_then(|cause| fail_drain(ledger, key, &cause, now)),
        );
    }
    events
}

/// The masters have answered that they do not know the node.
pub(crate) fn is_forgotten(world: &World<'_>, record: &Record) -> bool {
    world
        .track(record.applied.key)
        .is_some_and(|track| matches!(track.probe.standing, Ok(None)))
}

/// Whether the cluster no longer counts on the instance.
pub(crate) fn has_left(world: &World<'_>, record: &Record) -> bool {
    let (ledger, old) = (world.ledger, &record.applied);
    let is_pending = ledger
        .cluster
        .membership
        .pending
        .is_some_and(|change| change.key == old.key);
    match old.role() {
        Role::Master => {
            !ledger.cluster.is_member(old) && !is_pending && !ledger.cluster.recovery.doubts_members
        }
        Role::MetaNode | Role::DataNode => record.batch().is_none() && is_forgotten(world, record),
        _ => true,
    }
}

/// Putting the manifests back came too late: the node can only come back as a new one.
pub fn is_drained(world: &World<'_>, record: &Record) -> bool {
    record.drain.as_ref().is_some_and(|drain| drain.whole) && is_forgotten(world, record)
}

fn fail_drain(ledger: &mut Ledger, key: InstanceKey, cause: &str, now: Timestamp) -> Option<Event> {
    let label = ledger.records.get(&key)?.applied.label();
    let message = format!("the masters could not drain {label}: {cause}");
    Some(
        ledger
            .operations
            .current_mut(Purpose::Drain)?
            .enter(OperationState::Failed, message, now),
    )
}
