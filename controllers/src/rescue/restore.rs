//! `adm restore`: one master is made the only member, with a survivor's store or a backup's.
//! The others then join it as new masters always do.

use std::collections::BTreeSet;
use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::backup::{self, Backup};
use super::{Task, impossible};
use crate::block::{Block, Reason};
use crate::event::Event;
use crate::health;
use crate::instance::Instance;
use crate::ledger::{Ledger, Record};
use crate::names::{InstanceKey, list};
use crate::notes;
use crate::observed::{Observed, State};
use crate::operation::{ADM, Operation, OperationKind, OperationState, Purpose, StepState};
use crate::plan::Action;
use crate::request::Refusal;
use crate::role::Role;
use crate::safety::{expiry, identity};
use crate::status::{InstanceStatus, Status};
use crate::time::Timestamp;
use crate::world::World;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    Survivor(InstanceKey),
    Backup(Backup),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restoration {
    source: Source,
    /// The master that leads first.
    first: InstanceKey,
    pub stage: Stage,
    /// A master that replays a log with old changes of members counts voters that are gone, until it is restarted.
    has_old_changes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Checking,
    Stopping,
    Joining,
}

/// What outlasts the operation, even if that is killed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Aftermath {
    /// This master starts with that store or not at all.
    pub seed: Option<(InstanceKey, Backup)>,
    /// Nodes that may hold what the restored masters do not know. Their word on its partitions is no proof.
    pub unverified: BTreeSet<InstanceKey>,
    /// What was heard before this is the word of the old masters.
    pub since: Timestamp,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Survivor(key) => write!(f, "the store of the master at {}", key.address()),
            Self::Backup(backup) => write!(f, "the backup {}", backup.file),
        }
    }
}

impl Restoration {
    /// Running nodes must not meet masters that have gone back in time, and give out partition ids again.
    pub(crate) fn stops(&self, ledger: &Ledger, record: &Record) -> bool {
        let role = record.applied.role();
        (role == Role::Master || matches!(self.source, Source::Backup(_)) && role.is_server())
            && !ledger.cluster.tombstones.contains_key(&record.applied.key.ip)
    }

    /// The inner error says why it must not be done at all.
    pub(crate) fn check(&self, world: &World<'_>) -> Result<Result<(), String>, Block> {
        let ledger = world.ledger;
        let asked = world
            .observed
            .masters
            .as_ref()
            .filter(|seen| world.is_fresh(seen.at))
            .ok_or_else(|| Block::checking("the masters"))?;
        let mut intact = Vec::new();
        for record in ledger.records.values().filter(|record| self.stops(ledger, record)) {
            let (instance, name) = (&record.applied, &record.applied.host.name);
            let unseen = |block: Block| match block.reason {
                Reason::HostUnreachable => Block::hold(
                    block.reason,
                    block.message,
                    format!("bring {name} back, or run `adm host lost {name}`"),
                ),
                _ => block,
            };
            let view = world
                .sight(record)
                .map_err(unseen)
                .and_then(|seen| world.require_fresh(instance).map(|()| seen.view))?;
            intact.extend(
                (ledger.is_member(instance) && identity::check_places(world, instance, Some(record), view).is_ok())
                    .then_some(instance.key),
            );
        }
        let members = || ledger.committed().into_iter().flat_map(|formation| formation.members.values());
        // The masters of lost hosts cannot be stopped, and may well be running.
        let unstopped = members().filter(|key| ledger.cluster.tombstones.contains_key(&key.ip)).count();
        let [is_majority, may_be_majority] = [0, unstopped].map(|more| 2 * (intact.len() + more) > members().count());
        Ok(match self.source {
            _ if may_be_majority && asked.value.is_ok() => {
                Err("the masters have a leader; use `adm replace HOST` for one that is lost".into())
            }
            Source::Survivor(key) if !intact.contains(&key) => Err(format!("{} has lost its store", ledger.label(key))),
            Source::Survivor(_) if is_majority => {
                Err("most masters still have their stores, and need only be started".into())
            }
            _ => Ok(()),
        })
    }
}

impl Ledger {
    pub fn restoration(&self) -> Option<(&Operation, &Restoration)> {
        self.open_operations().find_map(|operation| match &operation.task {
            Some(Task::Restore(restoration)) => Some((operation, &**restoration)),
            _ => None,
        })
    }

    /// A master that is wanted and may still have its store: that on `host`, else the first.
    pub fn survivor(&self, status: &Status, host: Option<Ipv4Addr>) -> Option<InstanceKey> {
        let masters = status.instances.iter().filter(|it| it.role == Role::Master && self.wanted(it.key).is_some());
        let is_chosen = |it: &&InstanceStatus| {
            host.map_or(self.records.contains_key(&it.key) && !it.has_lost_directory, |ip| it.key.ip == ip)
        };
        masters.into_iter().find(is_chosen).map(|master| master.key)
    }

    /// A change of masters that mends something belongs to no rollout, and only its own operation can halt it.
    pub(crate) fn masters_purpose(&self) -> Result<Purpose, Option<Block>> {
        let members = || self.cluster.formation.iter().flat_map(|formation| formation.members.values());
        let is_of_master =
            |operation: &&Operation| operation.steps.iter().any(|step| step.is_open() && step.key.role == Role::Master);
        match self.open_of(OperationKind::Restore).chain(self.open_of(OperationKind::Replace)).find(is_of_master) {
            Some(rescue) => Err(self.halt(rescue.purpose())),
            None if members().any(|key| self.cluster.tombstones.contains_key(&key.ip)) => Err(None),
            None => Ok(Purpose::Rollout),
        }
    }

    pub(crate) fn seed_of(&self, master: &Instance) -> Option<&Backup> {
        let (key, backup) = self.cluster.aftermath.seed.as_ref()?;
        (*key == master.key && self.is_member(master)).then_some(backup)
    }

    pub(super) fn restore(&mut self, source: Source, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        let wanted: Vec<_> =
            self.blueprint().iter().flat_map(|it| &it.instances).filter(|it| it.role() == Role::Master).collect();
        let first = match &source {
            Source::Survivor(key) => wanted.iter().find(|master| master.key == *key),
            Source::Backup(_) => wanted.iter().min_by_key(|master| master.master_id),
        };
        let Some(first) = first else { return impossible("the manifests have no such master") };
        match &source {
            _ if self.restoration().is_some() => return impossible("a restore is under way; `adm op kill` ends it"),
            Source::Backup(it) if it.format > backup::FORMAT => {
                return impossible("that backup was written by a newer adm");
            }
            Source::Backup(it) if it.cluster != self.cluster.uuid => {
                return impossible(format!("that is a backup of another cluster, {}", it.cluster));
            }
            Source::Backup(it)
                if it.version.zip(self.version_of(first)).is_some_and(|(from, to)| from.series() > to.series()) =>
            {
                return impossible("that backup is of a later series of CubeFS than the masters' `image`");
            }
            _ => {}
        }
        let also = if matches!(source, Source::Backup(_)) { "all servers are" } else { "all masters are" };
        let cause = |key| match key == first.key {
            true => format!("{also} stopped, and this one leads alone with {source}"),
            false => "its files are set aside, and it joins under a new id".into(),
        };
        let mut steps: Vec<_> =
            wanted.iter().map(|master| self.step(master.key, Action::Restore, cause(master.key))).collect();
        steps.sort_by_key(|step| step.key != first.key);
        let restoration = Restoration {
            first: first.key,
            source,
            stage: Stage::Checking,
            has_old_changes: self.cluster.membership.changes > 0,
        };
        Ok(self.begin(OperationKind::Restore, Some(Task::Restore(restoration.into())), steps, by, now))
    }

    pub(super) fn advance_restore(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        let world = World { ledger: self, observed, now };
        let is_verified = |key: &InstanceKey| {
            self.records.get(key).is_none_or(|record| unknown_to_masters(&world, record) == Ok(false))
        };
        let has_run = |(key, _): &(InstanceKey, Backup)| {
            let seen = self
                .records
                .get(key)
                .filter(|it| self.is_member(&it.applied))
                .and_then(|record| world.sight(record).ok()?.container);
            seen.is_some_and(|container| container.state == State::Running)
        };
        let Aftermath { seed, unverified, since } = &self.cluster.aftermath;
        let aftermath = Aftermath {
            since: *since,
            seed: seed.clone().filter(|seed| !has_run(seed)),
            unverified: unverified.iter().copied().filter(|key| !is_verified(key)).collect(),
        };
        let next = self.restoration().filter(|(operation, _)| operation.state == OperationState::Running);
        let next = next.and_then(|(operation, it)| Some((operation.id, it.clone(), next_stage(&world, it)?)));
        self.cluster.aftermath = aftermath;

        let Some((id, restoration, next)) = next else { return Vec::new() };
        let mut events = Vec::new();
        match next {
            Next::Stage(Stage::Joining) => events.extend(self.reduce_to_one(&restoration, now)),
            Next::End(OperationState::Succeeded, _) if restoration.has_old_changes => {
                let joined = self
                    .records_of(Role::Master)
                    .map(|record| record.applied.key)
                    .filter(|key| *key != restoration.first);
                let steps = joined
                    .map(|key| self.step(key, Action::Restart, "it has replayed old changes of the masters"))
                    .collect();
                events.push(self.open_operation(OperationKind::Restart, ADM, steps, now));
            }
            _ => {}
        }
        let Some(operation) = self.operation_mut(id) else { return events };
        match next {
            Next::Stage(stage) => {
                operation.steps.iter_mut().for_each(|step| step.activate(now));
                operation.task = Some(Task::Restore(Restoration { stage, ..restoration }.into()));
            }
            Next::End(state, report) => {
                let fate = if state == OperationState::Succeeded { StepState::Done } else { StepState::Abandoned };
                operation.steps.iter_mut().for_each(|step| step.end(fate, now));
                events.push(operation.enter(state, report, now));
            }
        }
        events
    }

    fn reduce_to_one(&mut self, Restoration { source, first, .. }: &Restoration, now: Timestamp) -> Option<Event> {
        let highest = self.highest_master_id() + 1;
        let (id, seed) = match source {
            Source::Survivor(_) => (self.records.get(first)?.applied.master_id?, None),
            Source::Backup(backup) => (highest, Some((*first, backup.clone()))),
        };
        let (cluster, membership) = (&mut self.cluster.formation, &mut self.cluster.membership);
        cluster.as_mut()?.members = [(id, *first)].into();
        (membership.changes, membership.highest_id, membership.pending) = (membership.changes + 1, highest, None);
        membership.retired.clear();
        (self.cluster.recovery.highest_master_id, self.cluster.recovery.doubts_members) = (highest, false);
        self.cluster.recovery.unaccounted.retain(|key| key.role != Role::Master);
        self.cluster.aftermath = Aftermath {
            seed,
            since: now,
            unverified: self.records.keys().copied().filter(|key| key.role.is_node()).collect(),
        };
        // A node that is younger than the store registers again, and restarts that were under way have lost their meaning.
        self.records.values_mut().for_each(|record| (record.node_id, record.waived) = (None, None));
        self.records.values_mut().for_each(|record| record.stopped &= record.applied.role() != Role::Master);
        let steps = self.operations.iter_mut().flat_map(|operation| &mut operation.steps);
        steps.filter(|step| step.gate.is_some()).for_each(|step| step.end(StepState::Abandoned, now));
        self.tell_members();
        Some(
            Event::new(
                now,
                "cluster",
                "Restoring",
                format!("master {id} at {} is the only member, with {source}", first.address()),
            )
            .warn_if(true),
        )
    }
}

enum Next {
    Stage(Stage),
    End(OperationState, String),
}

pub(crate) fn require_newer_word(world: &World<'_>, node: &Instance) -> Result<(), Block> {
    let heard =
        [world.observed.masters.as_ref().map(|seen| seen.at), world.observed.tracks.get(&node.key).map(|seen| seen.at)];
    heard
        .iter()
        .all(|at| *at > Some(world.ledger.cluster.aftermath.since))
        .then_some(())
        .ok_or_else(|| Block::checking("the masters"))
}

/// Whether a running node must be stopped, since Docker would start it again unasked, and it would then expire partitions.
pub(crate) fn must_be_held(world: &World<'_>, record: &Record) -> bool {
    world.ledger.cluster.aftermath.unverified.contains(&record.applied.key)
        && unknown_to_masters(world, record) == Ok(true)
}

/// Whether the node has partitions that the restored masters do not list.
fn unknown_to_masters(world: &World<'_>, record: &Record) -> Result<bool, Block> {
    let (sighting, node) = (world.sight(record)?, &record.applied);
    world.fresh_masters().and(world.require_fresh(node)).and(require_newer_word(world, node))?;
    let clearance = identity::check_places(world, node, Some(record), sighting.view)?;
    let listed = world.listed(node.key).ok_or_else(|| Block::checking(node.label()))?;
    let unlisted = &expiry::on_disk(&sighting, node, &clearance) - listed;
    if unlisted.is_empty() && !clearance.masked.is_empty() {
        return Err(Block::wait(Reason::Degraded, "a disk of it cannot be read"));
    } else if !unlisted.is_empty()
        && unlisted.iter().all(|id| world.track(node.key).is_some_and(|track| track.may_be_new(*id, world.now)))
    {
        return Err(Block::checking(format!("the new partitions of {}", node.label())));
    }
    Ok(!unlisted.is_empty())
}

fn next_stage(world: &World<'_>, restoration: &Restoration) -> Option<Next> {
    let ledger = world.ledger;
    match restoration.stage {
        Stage::Checking => Some(
            restoration
                .check(world)
                .ok()?
                .map_or_else(|why| Next::End(OperationState::Failed, why), |()| Next::Stage(Stage::Stopping)),
        ),
        Stage::Stopping => {
            let mut concerned = ledger.records.values().filter(|record| restoration.stops(ledger, record));
            let is_warned =
                |record: &Record| notes::due(world, record).is_none() || notes::is_hopeless(world, record.applied.key);
            (concerned.all(|record| world.is_stopped(record)) && ledger.records.values().all(is_warned))
                .then_some(Next::Stage(Stage::Joining))
        }
        Stage::Joining => {
            let mut members = ledger.committed().filter(|_| ledger.next_formation().is_none())?.members.values();
            members
                .all(|key| {
                    ledger
                        .records
                        .get(key)
                        .is_some_and(|it| ledger.is_member(&it.applied) && health::serving(world, it).is_ok())
                })
                .then_some(())?;
            let mut held = Vec::new();
            for record in ledger.cluster.aftermath.unverified.iter().filter_map(|key| ledger.records.get(key)) {
                match unknown_to_masters(world, record) {
                    Ok(true) => held.push(record.applied.label()),
                    Err(block) if block.reason.is_motion() || block.reason == Reason::NoMasters => return None,
                    _ => {}
                }
            }
            let report = match held.is_empty() {
                true => "no node has partitions that they do not know".into(),
                false => format!("{} have newer partitions and are held; see `adm explain`", list(held)),
            };
            Some(Next::End(OperationState::Succeeded, format!("the masters run with {}; {report}", restoration.source)))
        }
    }
}
