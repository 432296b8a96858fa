//! `adm replace`: an instance gets new directories at its old address, and then the replicas that it has lost.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::rebuild::Progress;
use super::{Task, impossible};
use crate::block::Reason;
use crate::event::Event;
use crate::health;
use crate::instance::Instance;
use crate::ledger::{Ledger, Record};
use crate::names::{HostPath, InstanceId, InstanceKey, PartitionId, RunId, list};
use crate::observed::Observed;
use crate::operation::{ADM, Operation, OperationKind, OperationState, StepState};
use crate::plan::Action;
use crate::request::Refusal;
use crate::role::Role;
use crate::safety::identity;
use crate::time::Timestamp;
use crate::world::World;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Renewal {
    key: InstanceKey,
    /// Set if only this disk may be replaced.
    pub(super) disk: Option<HostPath>,
    /// The identity that may be retired.
    old: Option<InstanceId>,
    /// A run that began with the old disk.
    pub stale_run: Option<RunId>,
    /// What it lacked once it served again. From then on, nothing more is replaced.
    pub(super) lost: Option<BTreeSet<PartitionId>>,
}

impl Operation {
    fn renewals(&self) -> &[Renewal] {
        if let Some(Task::Replace(renewals)) = &self.task { renewals } else { &[] }
    }
}

impl Ledger {
    /// The unfinished one, of an operation that has not ended.
    pub fn renewal(&self, key: InstanceKey) -> Option<(&Operation, &Renewal)> {
        let is_due = |operation: &&Operation| operation.steps.iter().any(|step| step.key == key && step.is_open());
        let operation = self.open_of(OperationKind::Replace).find(is_due)?;
        Some((operation, operation.renewals().iter().find(|renewal| renewal.key == key)?))
    }

    fn renewal_mut(&mut self, key: InstanceKey) -> Option<&mut Renewal> {
        let id = self.renewal(key)?.0.id;
        let Some(Task::Replace(renewals)) = &mut self.operation_mut(id)?.task else { return None };
        renewals.iter_mut().find(|renewal| renewal.key == key)
    }

    /// Whether a person has said that an empty directory at `disk` is a new disk, and not an unmounted one.
    pub(crate) fn may_adopt(&self, node: &Instance, disk: &HostPath) -> bool {
        let is_named =
            |renewal: &Renewal| renewal.lost.is_none() && renewal.disk.as_ref().is_none_or(|named| named == disk);
        self.renewal(node.key)
            .is_some_and(|(operation, renewal)| operation.state == OperationState::Running && is_named(renewal))
            && self.wanted(node.key).is_some_and(|wanted| wanted.disks().any(|kept| kept == disk))
    }

    pub(super) fn replace(
        &mut self,
        host: Ipv4Addr,
        disk: Option<HostPath>,
        by: &str,
        now: Timestamp,
    ) -> Result<Event, Refusal> {
        let recorded = self.records_on(host).map(|record| &record.applied);
        let unfound =
            self.cluster.recovery.unaccounted.iter().filter(|key| key.ip == host).filter_map(|key| self.wanted(*key));
        let has_disk = |it: &Instance| disk.as_ref().is_none_or(|disk| it.disks().any(|own| own == disk));
        let keys: Vec<_> =
            recorded.chain(unfound).filter(|it| !it.role().is_stateless() && has_disk(it)).map(|it| it.key).collect();
        if let Some((other, _)) = keys.iter().find_map(|key| self.renewal(*key)) {
            return impossible(format!("operation {} is replacing that already", other.id));
        } else if self.cluster.tombstones.contains_key(&host) {
            return impossible("it has been declared lost; run `adm host forget` to use it again");
        } else if keys.is_empty() {
            let disks = list(self.records_on(host).flat_map(|record| record.applied.disks()));
            return impossible(disk.map_or("it has no master and no node".into(), |disk| {
                format!("it has no disk {disk}, only [{disks}]")
            }));
        }
        let renewal = |key: &InstanceKey| {
            let earlier = self.operations.iter().flat_map(Operation::renewals).rfind(|earlier| earlier.key == *key);
            let old = self.records.get(key).map(|record| record.id.clone());
            Renewal {
                key: *key,
                disk: disk.clone(),
                old,
                stale_run: earlier.and_then(|it| it.stale_run.clone()),
                lost: None,
            }
        };
        let cause = |key: &InstanceKey| {
            match &disk {
            Some(disk) => format!("an empty {disk} becomes its new disk, and the replicas that it lacks are rebuilt"),
            None if key.role == Role::Master => {
                "if its store is gone, it leaves the masters and joins under a new id".into()
            }
            None => "an empty disk is taken into use; if a directory or every disk is lost, it is made anew and its other files are set aside; then its replicas are rebuilt".into(),
        }
        };
        let (renewals, steps) =
            keys.iter().map(|key| (renewal(key), self.step(*key, Action::Rebuild, cause(key)))).unzip();
        Ok(self.begin(OperationKind::Replace, Some(Task::Replace(renewals)), steps, by, now))
    }

    pub(super) fn advance_renewals(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        let keys: Vec<_> =
            self.open_of(OperationKind::Replace).flat_map(Operation::renewals).map(|it| it.key).collect();
        let mut events: Vec<_> = keys.into_iter().filter_map(|key| self.advance_renewal(key, observed, now)).collect();
        self.reinstate_masters(observed, now);
        events.extend(self.pass_on_struck_replica(observed, now));
        events
    }

    /// A master whose store is back before raft was asked to drop it stays what it was.
    fn reinstate_masters(&mut self, observed: &Observed, now: Timestamp) {
        let (world, membership) = (World { ledger: self, observed, now }, &self.cluster.membership);
        let is_whole = |record: &&Record| {
            world
                .sight(record)
                .and_then(|seen| identity::check_places(&world, &record.applied, Some(record), seen.view))
                .is_ok()
        };
        let retired = self
            .records_of(Role::Master)
            .filter(|record| membership.pending.is_none() && self.is_retired(record.applied.key));
        let back: BTreeSet<_> = retired.filter(is_whole).filter_map(|record| record.applied.master_id).collect();
        if !back.is_empty() {
            self.cluster.membership.retired.retain(|id| !back.contains(id));
            self.resolve_again();
        }
    }

    /// The replicas that were struck off `node`, and that it has not been given again.
    pub(crate) fn struck_off(&self, node: InstanceKey) -> BTreeSet<PartitionId> {
        self.cluster.struck_off.range((node, 0)..=(node, PartitionId::MAX)).map(|(_, id)| *id).collect()
    }

    /// Those, and all others that its rebuild is to bring back.
    pub(crate) fn replicas_owed(&self, node: InstanceKey) -> BTreeSet<PartitionId> {
        let lost = self.renewal(node).and_then(|(_, renewal)| renewal.lost.as_ref());
        self.struck_off(node).into_iter().chain(lost.into_iter().flatten().copied()).collect()
    }

    /// Has a node given the replicas that were struck off it, and replaces nothing else.
    pub(crate) fn begin_rebuild(&mut self, key: InstanceKey, cause: String, now: Timestamp) -> Event {
        self.begin_renewal(
            Renewal { key, disk: None, old: None, stale_run: None, lost: Some(BTreeSet::new()) },
            cause,
            now,
        )
    }

    /// A node's, until it knows what is lost; without the leave to make the node anew.
    pub(crate) fn early_renewal(&self, node: InstanceKey) -> Option<Renewal> {
        let (operation, renewal) = self.renewal(node)?;
        let is_early = node.role.is_node() && operation.state == OperationState::Running && renewal.lost.is_none();
        is_early.then(|| Renewal { old: None, ..renewal.clone() })
    }

    pub(crate) fn begin_renewal(&mut self, renewal: Renewal, cause: String, now: Timestamp) -> Event {
        let step = self.step(renewal.key, Action::Rebuild, cause);
        self.begin(OperationKind::Replace, Some(Task::Replace(vec![renewal])), vec![step], ADM, now)
    }

    /// No drain moves a replica that was struck off, so one of a node that leaves is rebuilt on another.
    fn pass_on_struck_replica(&mut self, observed: &Observed, now: Timestamp) -> Option<Event> {
        let world = World { ledger: self, observed, now };
        let mut orphans = self.cluster.struck_off.iter().filter(|(node, _)| self.wanted(*node).is_none());
        let (orphan, heir) = orphans.find_map(|&(node, id)| {
            let holds = |other: &&Record| world.listed(other.applied.key).is_some_and(|listed| listed.contains(&id));
            let media = self.records_of(node.role).find(holds)?.applied.media_type();
            let may_take = |other: &&Record| {
                self.wanted(other.applied.key).is_some_and(|it| it.media_type() == media)
                    && health::serving(&world, other)
                        .is_ok_and(|it| it.track.standing().is_some_and(|standing| standing.writable))
            };
            Some(((node, id), self.records_of(node.role).filter(may_take).find(|other| !holds(other))?.applied.key))
        })?;
        self.cluster.struck_off.remove(&orphan);
        self.cluster.struck_off.insert((heir, orphan.1));
        let cause = format!("it gets the replicas that {} had lost", orphan.0);
        self.renewal(heir).is_none().then(|| self.begin_rebuild(heir, cause, now))
    }

    fn advance_renewal(&mut self, key: InstanceKey, observed: &Observed, now: Timestamp) -> Option<Event> {
        let world = World { ledger: self, observed, now };
        let ((operation, renewal), record) = (self.renewal(key)?, self.records.get(&key));
        let (id, renewal) = (operation.id, record.map_or(renewal.clone(), |record| renewal.informed(&world, record)));
        let progress = record.map(|record| renewal.progress(&world, record));
        let is_unfound = record.is_none() && self.cluster.recovery.unaccounted.contains(&key);
        let mut members = self.committed()?.members.iter();
        let is_void = is_unfound || record.is_some_and(|record| must_retire(&world, record));
        let retired =
            members.find(|(_, member)| **member == key && is_void && world.masters().is_ok()).map(|(id, _)| *id);

        *self.renewal_mut(key)? = renewal;
        if let Some(Ok(Progress::Rebuilt(id))) = progress {
            self.cluster.struck_off.remove(&(key, id));
        }
        if key.role.is_node() || retired.is_some() {
            self.cluster.recovery.unaccounted.remove(&key);
        }
        if retired.is_some_and(|id| self.cluster.membership.retired.insert(id)) {
            self.resolve_again();
        }
        let beyond_help = match progress {
            _ if self.wanted(key).is_none() => Some(BTreeSet::new()),
            Some(Ok(Progress::Over(left))) => Some(left),
            _ => None,
        };
        let operation = self.operation_mut(id)?;
        let step = operation.steps.iter_mut().find(|step| step.key == key)?;
        step.activate(now);
        let left = beyond_help?;
        step.end(if left.is_empty() { StepState::Done } else { StepState::Failed }, now);
        (!left.is_empty()).then(|| {
            step.cause = format!("partitions {} had no other replica, and are lost", list(&left));
            Event::new(now, &step.instance, "NotRebuilt", &step.cause).warn_if(true)
        })
    }
}

/// Whether the instance cannot be started as what it was, and a person has given that up.
pub(crate) fn must_retire(world: &World<'_>, record: &Record) -> bool {
    let is_given_up = |(operation, renewal): (&Operation, &Renewal)| {
        operation.state == OperationState::Running
            && renewal.disk.is_none()
            && renewal.lost.is_none()
            && renewal.old.as_ref() == Some(&record.id)
    };
    let is_lost = |view| {
        identity::check_places(world, &record.applied, Some(record), view)
            .is_err_and(|it| it.reason == Reason::DirectoryLost)
    };
    world.ledger.renewal(record.applied.key).is_some_and(is_given_up)
        && world.require_fresh(&record.applied).and(world.view(&record.applied.host)).is_ok_and(is_lost)
}
