//! The next step of one instance's replacement.
//!
//! The masters keep a node's record, and repair no replica that is simply missing. So each is dropped and added
//! again, one at a time, which needs no spare node. A datanode refuses an empty disk for as long as the masters
//! list a replica on it, so those are all dropped first. That makes nothing worse, as they are gone already.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::block::{Block, Reason};
use crate::model::call::Call;
use crate::model::names::{HostPath, InstanceKey, PartitionId, list};
use crate::model::role::Role;
use crate::safety::replicas::Replicas;
use crate::safety::{gate, health, identity};
use crate::state::observed::{Diagnosis, PartitionFault, State, Track};
use crate::state::records::Record;
use crate::state::rescue::Renewal;
use crate::state::world::World;

/// The masters learn of disks and leaders from heartbeats, which are 6 s apart.
const REPORTED_WITHIN: Duration = Duration::from_secs(8);

pub(crate) enum Progress {
    Ask(Vec<Call>, String),
    /// This partition is whole again.
    Rebuilt(PartitionId),
    /// With the partitions that have no other replica.
    Over(BTreeSet<PartitionId>),
}

/// Passes unless a disk that is to be taken into use does not look like a new one.
fn require_new_disks(renewal: &Renewal, world: &World<'_>, record: &Record) -> Result<(), Block> {
    let (node, view) = (&record.applied, world.sight(record)?.view);
    let check = |disk: &HostPath| {
        let is_bad = world
            .standing(node.key)
            .is_some_and(|standing| standing.bad_disks.contains(disk));
        match view.directories.get(disk) {
            Some(found) if found.mark.is_none() => {
                identity::require_new_disk(world, record, disk, view)
            }
            _ if is_bad && renewal.stale_run.is_none() && renewal.disk.is_some() => {
                Err(Block::hold(
                    Reason::Degraded,
                    format!("the bad disk is still at {disk}"),
                    "mount an empty disk there, then run `adm wait`",
                ))
            }
            _ => Ok(()),
        }
    };
    node.disks()
        .filter(|disk| identity::may_adopt(world.ledger, node, disk))
        .try_for_each(check)
}

pub(super) fn informed(renewal: &Renewal, world: &World<'_>, record: &Record) -> Renewal {
    let (mut next, node) = (renewal.clone(), &record.applied);
    let is_due = renewal.lost.is_none() && require_new_disks(renewal, world, record).is_ok();
    if !is_due {
        return next;
    }
    let Some(seen) = world.sight(record).ok() else {
        return next;
    };
    let is_unmarked = |disk: &HostPath| {
        seen.view
            .directories
            .get(disk)
            .is_some_and(|found| found.mark.is_none())
    };
    let run = seen
        .container
        .filter(|container| container.state == State::Running)
        .map(|container| &container.run);
    // One that the manifests drop is not taken into use, but the node must still let go of it.
    let is_in_use = |disk: &HostPath| seen.home().is_none_or(|home| !home.masked.contains(disk));
    let mut named = node
        .disks()
        .filter(|disk| renewal.disk.as_ref().is_none_or(|named| named == *disk));
    if named.any(|disk| {
        is_unmarked(disk) && (identity::may_adopt(world.ledger, node, disk) || is_in_use(disk))
    }) {
        next.stale_run = run.cloned();
    } else if run != renewal.stale_run.as_ref() && health::drift(world, &seen).is_none() {
        let serving = if node.role().is_node() && world.require_fresh(node).is_ok() {
            health::serving(world, record).ok()
        } else {
            None
        };
        next.lost = serving.map(|serving| serving.track.missing());
    }
    next
}

pub(crate) fn progress(
    renewal: &Renewal,
    world: &World<'_>,
    record: &Record,
) -> Result<Progress, Block> {
    let ledger = world.ledger;
    let node = &record.applied;
    let key = record.applied.key;
    if key.role == Role::Master {
        gate::require_caught_up(world, record)?;
        let has_joined = ledger.cluster.is_member(node) && ledger.next_formation().is_none();
        return has_joined
            .then(|| Progress::Over(BTreeSet::new()))
            .ok_or_else(|| Block::after("it has joined"));
    }
    let track = require_new_disks(renewal, world, record)
        .and_then(|()| health::serving(world, record))?
        .track;
    let lost = renewal
        .lost
        .as_ref()
        .ok_or_else(|| Block::after("it has been started with its new directories"))?;
    let diagnosis = world
        .masters_after_step(key)
        .and(world.diagnosis(key.role))?;
    if let Some(peer) = ledger
        .records
        .of_role(key.role)
        .find(|peer| world.listed(peer.applied.key).is_none())
    {
        return Err(Block::checking(peer.applied.label()));
    }
    let replicas = Replicas::of(world, key.role);
    let missing = track.missing();
    let dropped = ledger.cluster.struck_off_from(key);
    let others = |id| {
        replicas
            .holders(id)
            .iter()
            .copied()
            .filter(move |other| *other != key)
    };
    let (to_drop, hopeless): (BTreeSet<_>, BTreeSet<_>) = (&(lost | &dropped) & &missing)
        .into_iter()
        .partition(|id| others(*id).next().is_some());
    let (added, to_add): (BTreeSet<_>, BTreeSet<_>) = dropped
        .difference(&missing)
        .partition(|id| replicas.holders(**id).contains(&key));
    let left = to_drop.len() + to_add.len();

    // One without any replica belongs to a volume that has been deleted meanwhile.
    if let Some(id) = to_add.iter().find(|id| others(**id).next().is_none()) {
        return Ok(Progress::Rebuilt(*id));
    } else if let Some(id) = added.first() {
        let copying = Block::wait(
            Reason::Rebuilding,
            format!("partition {id} is being copied; {left} more to go"),
        )
        .with_left(left);
        let is_whole = !diagnosis.unwell.contains(id) && !diagnosis.repairing.contains(id);
        return is_whole.then_some(Progress::Rebuilt(*id)).ok_or(copying);
    }
    let (leaderless, to_add): (BTreeSet<_>, BTreeSet<_>) = to_add
        .into_iter()
        .partition(|id| is_alone_and_leaderless(world, &replicas, diagnosis, *id));
    let repeat = leaderless.first().map(|id| drop_again(world, key, *id));
    if let Some(Ok(progress)) = repeat {
        return Ok(progress);
    }
    let ask = |ids: &BTreeSet<PartitionId>,
               what: &str,
               calls: &dyn Fn(PartitionId) -> Vec<Call>| {
        let one = |id: &PartitionId| match others(*id).find(|other| !replicas.is_up(*other, *id)) {
            Some(peer) => Err(replicas.wait_for(peer)),
            None => Ok(Progress::Ask(
                calls(*id),
                format!("{what} of partition {id}; {left} to go"),
            )),
        };
        ids.iter().map(one).min_by_key(Result::is_err)
    };
    let drop = || {
        ask(&to_drop, "dropping its lost replica", &|partition| {
            vec![Call::DropReplica {
                node: key,
                partition,
                is_of_pair: replicas.count(partition) == 2,
            }]
        })
    };
    let add = || {
        ask(&to_add, "a new replica", &|partition| {
            let is_locked =
                key.role == Role::DataNode && world.observed.locked.contains(&partition);
            // A repair holds the lock by right.
            let unlock = (is_locked && !diagnosis.repairing.contains(&partition))
                .then_some(Call::Unlock(partition));
            unlock
                .into_iter()
                .chain([Call::AddReplica {
                    node: key,
                    partition,
                }])
                .collect()
        })
    };
    let unwritable = health::unwritable(record, track)
        .map(|cause| Block::wait(Reason::NotWritable, cause.to_string()));
    let next = match refused_disk(renewal, world, record, track) {
        Some(disk) if hopeless.is_empty() => {
            drop().or_else(|| Some(reload(world, record, track, disk)))
        }
        Some(disk) if unwritable.is_some() => Some(Err(Block::hold(
            Reason::Degraded,
            format!(
                "CubeFS takes no empty {disk} while it lists partitions {} there, which had no other replica",
                list(&hopeless)
            ),
            "delete their volumes, then run `adm wait`",
        ))),
        _ => add().or_else(drop).map(|next| unwritable.map_or(next, Err)),
    };
    next.or(repeat).unwrap_or(Ok(Progress::Over(hopeless)))
}

/// Whether the one replica that is left of a data partition runs, and cannot elect itself.
fn is_alone_and_leaderless(
    world: &World<'_>,
    replicas: &Replicas<'_>,
    diagnosis: &Diagnosis,
    id: PartitionId,
) -> bool {
    let [survivor] = replicas.holders(id) else {
        return false;
    };
    let runs = |track: &Track| track.probe.loaded.is_ok() && !track.lacks(id);
    survivor.role == Role::DataNode
        && replicas.count(id) <= 2
        && diagnosis.faults.contains(&(PartitionFault::NoLeader, id))
        && world.track(*survivor).is_some_and(runs)
}

/// The masters send a drop to the last leader that they heard of. If that is the emptied node, it agrees and does
/// nothing, and the survivor goes on waiting for its vote. A second drop reaches the survivor.
fn drop_again(
    world: &World<'_>,
    node: InstanceKey,
    partition: PartitionId,
) -> Result<Progress, Block> {
    if awaits_report(world, node) {
        return Err(Block::wait(
            Reason::Rebuilding,
            format!("waiting for partition {partition} to have a leader"),
        ));
    }
    let call = Call::DropReplica {
        node,
        partition,
        is_of_pair: true,
    };
    let cause =
        format!("partition {partition} has no leader, so its lost replica is dropped again");
    Ok(Progress::Ask(vec![call], cause))
}

/// Whether the masters may not have heard yet what came of the last step on `node`.
fn awaits_report(world: &World<'_>, node: InstanceKey) -> bool {
    let attempts = world.observed.steps.get(&node);
    let last_step = attempts.and_then(|attempts| attempts.finished);
    last_step.is_some_and(|at| world.now.gap(at) < REPORTED_WITHIN)
}

/// A disk that has its mark, and that the node does not use.
fn refused_disk<'a>(
    renewal: &Renewal,
    world: &World<'a>,
    record: &'a Record,
    track: &Track,
) -> Option<&'a HostPath> {
    let (seen, standing) = (world.sight(record).ok()?, track.standing()?);
    // The masters remember that a path was bad, and the node believes them of the disk that has replaced it.
    let is_refused = |disk: &HostPath| {
        standing.lost_disks.contains(disk)
            || renewal.stale_run.is_some()
                && renewal.disk.as_ref() == Some(disk)
                && standing.bad_disks.contains(disk)
    };
    seen.partition_places()
        .find(|(disk, found)| found.mark.is_some() && is_refused(disk))
        .map(|(disk, _)| disk)
}

fn reload(
    world: &World<'_>,
    record: &Record,
    track: &Track,
    disk: &HostPath,
) -> Result<Progress, Block> {
    let node = record.applied.key;
    let is_lost = track
        .standing()
        .is_some_and(|it| it.lost_disks.contains(disk));
    if awaits_report(world, node) {
        return Err(Block::wait(
            Reason::Rebuilding,
            format!("waiting for its report on {disk}"),
        ));
    }
    Ok(Progress::Ask(
        vec![Call::UseDisk {
            node,
            disk: disk.clone(),
            is_lost,
        }],
        format!("taking {disk} into use"),
    ))
}
