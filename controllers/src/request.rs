//! What a person asks of adm besides the manifests. Every request that is granted leaves an event.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::access::Caller;
use crate::approval::Consent;
use crate::diagnostic::Diagnostic;
use crate::event::Event;
use crate::ledger::Ledger;
use crate::names::{HostName, InstanceId, InstanceKey, PartitionId, QueueName, UserName, list};
use crate::operation::{Operation, OperationKind, OperationState, OperationStep, Purpose, StepState};
use crate::plan::Action;
use crate::queues::{Priority, Queues, Rejection};
use crate::rescue::Rescue;
use crate::role::Role;
use crate::roster::Roster;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Names a plan's id.
    Approve(String),
    /// Approves only the downtime that stopping the datanodes of these hosts would cause.
    ApproveDowntime(BTreeSet<HostName>),
    Pause(u64),
    Resume(u64),
    Kill(u64),
    Prioritize {
        operation: u64,
        priority: Priority,
    },
    Restart(Restart),
    Rescue(Rescue),
    /// Lets the instance's next stop put these partitions at risk too, or has them moved aside if they keep it from starting.
    Override {
        instance: InstanceKey,
        partitions: BTreeSet<PartitionId>,
    },
    /// The files that were kept of this instance have been erased.
    Purged(InstanceId),
    /// These come only from the operator's own policy file.
    #[serde(skip)]
    RefreshNodes {
        roster: Roster,
        grace: Option<Duration>,
    },
    #[serde(skip)]
    RefreshQueues(Box<Queues>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    pub instances: BTreeSet<InstanceKey>,
    pub queue: Option<QueueName>,
    #[serde(default)]
    pub priority: Priority,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("`{0}` is not the id of the plan in force, or of one that waits; `adm plan` shows the plan and its id")]
    OtherPlan(String),
    #[error("plan {0} needs no approval")]
    NothingToApprove(String),
    #[error("there is no operation {0}; `adm op list` shows them")]
    NoOperation(u64),
    #[error("operation {0} is a repair, which cannot be paused")]
    Repair(u64),
    #[error("operation {id} is {state:?}, so it cannot be {done}")]
    WrongState { id: u64, state: OperationState, done: &'static str },
    #[error("operation {0} belongs to an earlier revision, which is no longer in force")]
    Overtaken(u64),
    #[error("{0} has not been created")]
    NoInstance(InstanceKey),
    #[error("no files are kept of instance {0}")]
    NoLeftover(InstanceId),
    #[error("the node lists stay as they were, since the new ones leave no valid cluster: {}", list(.0))]
    Roster(Vec<Diagnostic>),
    #[error("operation {0} has ended, and only an admin may free the slots of its hosts before they are back")]
    HostsAway(u64),
    #[error("{0}")]
    Impossible(String),
    #[error("no instance is named")]
    NothingToRestart,
    #[error(transparent)]
    Queue(#[from] Rejection),
    #[error("operation {id} is not {user}'s, who does not administer its queue, {queue}")]
    NotTheirs { id: u64, user: UserName, queue: QueueName },
}

impl Request {
    pub fn restart(instances: impl IntoIterator<Item = InstanceKey>) -> Self {
        Self::Restart(Restart { instances: instances.into_iter().collect(), ..Restart::default() })
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Approve(_) | Self::ApproveDowntime(_) => "approve",
            Self::Pause(_) => "pause",
            Self::Resume(_) => "resume",
            Self::Kill(_) => "kill",
            Self::Restart(_) => "restart",
            Self::Rescue(rescue) => rescue.verb(),
            Self::Override { .. } => "override",
            Self::Purged(_) => "purge",
            Self::Prioritize { .. } => "prioritize",
            Self::RefreshNodes { .. } => "refresh-nodes",
            Self::RefreshQueues(_) => "refresh-queues",
        }
    }

    pub fn target(&self) -> String {
        match self {
            Self::Approve(plan) => format!("plan {plan}"),
            Self::ApproveDowntime(hosts) => format!("downtime on {}", list(hosts)),
            Self::Pause(id) | Self::Resume(id) | Self::Kill(id) | Self::Prioritize { operation: id, .. } => {
                format!("operation {id}")
            }
            Self::Restart(restart) => list(&restart.instances),
            Self::Rescue(rescue) => rescue.target(),
            Self::Override { instance, .. } => instance.to_string(),
            Self::Purged(id) => format!("instance {id}"),
            Self::RefreshNodes { .. } => "nodes".into(),
            Self::RefreshQueues(_) => "queues".into(),
        }
    }
}

impl Ledger {
    /// A refusal leaves the ledger as it was.
    pub fn grant(&mut self, request: Request, caller: &Caller, now: Timestamp) -> Result<Event, Refusal> {
        let by = caller.user.as_str();
        if let Request::Pause(id)
        | Request::Resume(id)
        | Request::Kill(id)
        | Request::Prioritize { operation: id, .. } = request
        {
            let operation = self.operation(id).ok_or(Refusal::NoOperation(id))?;
            if !self.may_steer(operation, caller) {
                return Err(Refusal::NotTheirs { id, user: caller.user.clone(), queue: operation.queue.clone() });
            } else if request == Request::Kill(id)
                && !caller.admin
                && operation.program.is_some()
                && !operation.is_open()
                && operation.holds_slots()
            {
                return Err(Refusal::HostsAway(id));
            }
        }
        match request {
            Request::Approve(plan) => self.approve(plan, by, now),
            Request::ApproveDowntime(hosts) => self.approve_downtime(&hosts, by, now),
            Request::Pause(id) => self.steer(id, OperationState::Paused, by, now),
            Request::Resume(id) => self.steer(id, OperationState::Running, by, now),
            Request::Kill(id) => self.steer(id, OperationState::Killed, by, now),
            Request::Prioritize { operation: id, priority } => {
                let operation = self.operation_mut(id).ok_or(Refusal::NoOperation(id))?;
                if !operation.is_open() {
                    return Err(Refusal::WrongState { id, state: operation.state, done: "given a priority" });
                }
                operation.priority = priority;
                Ok(Event::new(
                    now,
                    format!("operation/{id}"),
                    "Prioritized",
                    format!("{by} made its priority {priority}"),
                ))
            }
            Request::Restart(restart) => self.restart(restart, caller, now),
            Request::Rescue(rescue) => self.rescue(rescue, caller, now),
            Request::RefreshQueues(queues) => self.refresh_queues(*queues, by, now),
            Request::Override { instance, partitions } => {
                let record = self.records.get_mut(&instance).ok_or(Refusal::NoInstance(instance))?;
                let all: Vec<_> = partitions.iter().map(ToString::to_string).collect();
                let message = match self.cluster.aftermath.unverified.contains(&instance) {
                    true => {
                        format!("{by} has partitions {} moved aside, if the masters do not list them", all.join(", "))
                    }
                    false => format!("{by} lets its next stop put partitions {} at risk", all.join(", ")),
                };
                record.waived.get_or_insert_default().extend(partitions);
                Ok(Event::new(now, record.applied.label(), "Overridden", message).warn_if(true))
            }
            Request::RefreshNodes { roster, grace } => self.refresh_nodes(roster, grace, by, now),
            Request::Purged(id) => {
                let purged = self.cluster.leftovers.extract_if(.., |leftover| leftover.id == id).last();
                let label = purged.ok_or(Refusal::NoLeftover(id))?.instance.label();
                Ok(Event::new(now, label, "Purged", format!("{by} erased the files that were kept")))
            }
        }
    }

    fn restart(
        &mut self,
        Restart { instances, queue, priority }: Restart,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Event, Refusal> {
        let step = |key: &InstanceKey| {
            let label = self.records.get(key).ok_or(Refusal::NoInstance(*key))?.applied.label();
            Ok(OperationStep::pending(*key, label, Action::Restart, format!("{} asked for it", caller.user)))
        };
        let steps = instances.iter().map(step).collect::<Result<Vec<_>, Refusal>>()?;
        let declared = self.declared_queue(*instances.first().ok_or(Refusal::NothingToRestart)?);
        let is_shared = |queue: &&QueueName| {
            self.cluster.queues.is_leaf(queue) && instances.iter().all(|key| self.declared_queue(*key) == declared)
        };
        let queue = queue.or(declared.filter(is_shared).cloned());
        let (id, event) = self.submit(OperationKind::Restart, queue.as_ref(), priority, caller, now)?;
        self.operation_mut(id).ok_or(Refusal::NoOperation(id))?.steps = steps;
        Ok(event)
    }

    fn refresh_queues(&mut self, queues: Queues, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        let is_placed = |operation: &&Operation| matches!(operation.purpose(), Purpose::Requested(_));
        if let Some(stranded) =
            self.open_operations().filter(is_placed).find(|operation| !queues.is_leaf(&operation.queue))
        {
            return Err(Rejection::InUse(stranded.id, stranded.queue.clone()).into());
        }
        self.cluster.queues = queues;
        Ok(Event::new(
            now,
            "cluster",
            "QueuesRefreshed",
            format!("{by} loaded the queues {}", self.cluster.queues.summary()),
        ))
    }

    fn approve(&mut self, plan: String, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        let waiting = self.waiting_candidate().filter(|candidate| candidate.plan_id == plan);
        let enacted = waiting.map(|candidate| self.enact(candidate, now)).is_some();
        let Some(revision) = self.revision.clone().filter(|revision| revision.plan_id == plan) else {
            return Err(Refusal::OtherPlan(plan));
        };
        let mut awaited = self.awaited_consents();
        if awaited.is_empty() && !enacted {
            awaited = self.unjudged_restarts();
        }
        if awaited.is_empty() && !enacted {
            return Err(Refusal::NothingToApprove(plan));
        }
        let consents = awaited.iter().map(|consent| self.describe(consent));
        let what: Vec<_> = enacted.then(|| revision.title()).into_iter().chain(consents).collect();
        // A node that is empty now may be given partitions before it has gone.
        let removals = self.removals(&revision.blueprint);
        self.cluster.approved.extend(awaited.into_iter().chain(removals));
        Ok(Event::new(now, "cluster", "Approved", format!("{by} approved plan {plan}: {}", what.join("; "))))
    }

    /// The datanodes that the revision restarts, while no operator has begun on it. Only `adm plan` has then seen
    /// whether that is downtime.
    fn unjudged_restarts(&self) -> BTreeSet<Consent> {
        let is_begun = self.latest(Purpose::Rollout).is_some_and(|it| it.revision == self.revision_number());
        let nodes = self.records_of(Role::DataNode).filter(|_| !is_begun).map(|record| &record.applied);
        let changed = nodes.filter(|old| self.wanted(old.key).is_some_and(|new| new.hash != old.hash));
        changed.filter(|old| !self.allows_downtime(old.key)).map(|old| Consent::Downtime(old.key)).collect()
    }

    fn approve_downtime(&mut self, hosts: &BTreeSet<HostName>, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        // The plan may lose sight of a stop for a moment. A consent that no stop needs is dropped with the next.
        let nodes = self.records_of(Role::DataNode).filter(|record| hosts.contains(&record.applied.host.name));
        let chosen: Vec<_> = nodes.map(|record| Consent::Downtime(record.applied.key)).collect();
        if chosen.is_empty() {
            return Err(Refusal::Impossible(format!("there is no datanode on {}", list(hosts))));
        }
        let what: Vec<_> = chosen.iter().map(|consent| self.describe(consent)).collect();
        self.cluster.approved.extend(chosen);
        Ok(Event::new(now, "cluster", "Approved", format!("{by} approved downtime: {}", what.join("; "))))
    }

    fn steer(&mut self, id: u64, to: OperationState, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        use OperationState::{Failed, Killed, Paused, Running};
        let revision = self.revision_number();
        let operation = self.operations.iter_mut().find(|operation| operation.id == id);
        let operation = operation.ok_or(Refusal::NoOperation(id))?;
        let (state, kind) = (operation.state, operation.kind);
        let (done, is_possible) = match to {
            Paused if kind == OperationKind::Repair => return Err(Refusal::Repair(id)),
            Paused => ("paused", state == Running),
            Running => (
                "resumed",
                matches!(state, Paused | Failed | Killed)
                    && kind != OperationKind::Repair
                    && (matches!(kind, OperationKind::Rollout | OperationKind::Drain | OperationKind::Restart)
                        || state == Paused),
            ),
            _ => ("killed", operation.is_open() || operation.holds_slots()),
        };
        if !is_possible {
            return Err(Refusal::WrongState { id, state, done });
        }
        if to == Running && state != Paused && kind != OperationKind::Restart && operation.revision != revision {
            return Err(Refusal::Overtaken(id));
        }
        // The first kill of a program gives its hosts back. The second stops waiting for them.
        let gives_up = to == Killed && !operation.is_open();
        operation.program.iter_mut().filter(|_| gives_up).for_each(|program| program.loans.clear());
        let is_abandoned = |step: &&mut OperationStep| {
            to == Killed && step.gate.is_some() || gives_up && step.state == StepState::Active
        };
        operation.steps.iter_mut().filter(is_abandoned).for_each(|step| step.end(StepState::Abandoned, now));
        Ok(operation.enter(to, format!("{done} by {by}"), now))
    }
}
