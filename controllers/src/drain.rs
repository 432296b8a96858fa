//! What is remembered of a drain, and when one of its batches is over.
//!
//! CubeFS drops a replica before it builds the new one. Its own pause stops that repair half-way, and
//! its cancel leaves the partition a replica short. So adm uses neither: it asks for a few partitions
//! at a time, and pauses or cancels by not asking for more.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::health;
use crate::ledger::{Ledger, Record};
use crate::names::{HostPath, InstanceKey, PartitionId};
use crate::observed::{DrainProgress, Observed};
use crate::role::Role;
use crate::safety::stop::SAFE_GROUP;
use crate::time::Timestamp;
use crate::world::World;

/// All that may have been asked of the masters, and so must be undone if the node stays.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    /// The node itself is being drained, not just disks.
    pub whole: bool,
    pub disks: BTreeSet<HostPath>,
    /// The partitions to move when it began.
    pub total: usize,
    pub batch: Option<Batch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub disk: Option<HostPath>,
    /// The masters choose among these, so all count as having a replica down.
    pub partitions: BTreeSet<PartitionId>,
}

/// For datanodes, as many as the masters move at once in a nodeset. Metadata moves in their default batches.
pub fn batch_size(role: Role) -> usize {
    if role == Role::DataNode { 10 } else { 3 }
}

impl Record {
    pub fn batch(&self) -> Option<&Batch> {
        self.drain.as_ref()?.batch.as_ref()
    }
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
    if batch.partitions.iter().any(|id| diagnosis.repairing.contains(id)) {
        return None;
    }
    let is_unwell = |id: &&PartitionId| diagnosis.unwell.contains(id) && !awaits_restart(world, key.role, **id);
    let Some(unwell) = moved.find(is_unwell) else { return Some(Ok(())) };
    (key.role == Role::MetaNode && is_short(world, key, *unwell)).then(|| {
        Err(format!(
            "partition {unwell} lost its replica there and got no new one; give it one with the masters' \
             `/metaReplica/add?id={unwell}&addr=IP:PORT`"
        ))
    })
}

/// Whether a node lacks the partition until it restarts for a disk that is back. No node restarts during a batch.
fn awaits_restart(world: &World<'_>, role: Role, partition: PartitionId) -> bool {
    world.ledger.records_of(role).any(|node| {
        world.track(node.applied.key).is_some_and(|track| track.lacks(partition))
            && world.sight(node).is_ok_and(|seen| health::disk_that_is_back(world, &seen).is_some())
    })
}

/// Whether the masters have listed the partition on too few nodes since `source` was last drained.
fn is_short(world: &World<'_>, source: InstanceKey, partition: PartitionId) -> bool {
    let asked = world.observed.steps.get(&source).and_then(|attempts| attempts.finished);
    let holds = |record: &Record| {
        let key = record.applied.key;
        let is_current =
            world.observed.tracks.get(&key).is_some_and(|seen| world.is_fresh(seen.at) && Some(seen.at) > asked);
        world.listed(key).filter(|_| is_current).is_none_or(|listed| listed.contains(&partition))
    };
    world.ledger.records_of(source.role).filter(|record| holds(record)).count() < SAFE_GROUP
}

impl Ledger {
    pub(crate) fn end_batches(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        let world = World { ledger: self, observed, now };
        let ended: Vec<_> =
            self.records.iter().filter_map(|(key, record)| Some((*key, outcome(&world, record)?))).collect();
        let mut events = Vec::new();
        for (key, outcome) in ended {
            if let Some(drain) = self.records.get_mut(&key).and_then(|record| record.drain.as_mut()) {
                drain.batch = None;
            }
            events.extend(outcome.err().and_then(|cause| self.fail_drain(key, &cause, now)));
        }
        events
    }
}
