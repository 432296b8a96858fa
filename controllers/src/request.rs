//! What a person asks of adm besides the manifests. Every request that is granted leaves an event.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;
use crate::event::Event;
use crate::ledger::Ledger;
use crate::names::{InstanceId, InstanceKey, PartitionId, list};
use crate::operation::{OperationKind, OperationState, OperationStep, StepState};
use crate::plan::Action;
use crate::roster::Roster;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Names a plan's id.
    Approve(String),
    Pause(u64),
    Resume(u64),
    Kill(u64),
    Restart(BTreeSet<InstanceKey>),
    /// Lets the instance's next stop put these partitions at risk too.
    Override {
        instance: InstanceKey,
        partitions: BTreeSet<PartitionId>,
    },
    /// The files that were kept of this instance have been erased.
    Purged(InstanceId),
    /// It comes only from the operator's own policy file.
    #[serde(skip)]
    RefreshNodes {
        roster: Roster,
        grace: Option<Duration>,
    },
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
}

impl Request {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Approve(_) => "approve",
            Self::Pause(_) => "pause",
            Self::Resume(_) => "resume",
            Self::Kill(_) => "kill",
            Self::Restart(_) => "restart",
            Self::Override { .. } => "override",
            Self::Purged(_) => "purge",
            Self::RefreshNodes { .. } => "refresh-nodes",
        }
    }

    pub fn target(&self) -> String {
        match self {
            Self::Approve(plan) => format!("plan {plan}"),
            Self::Pause(id) | Self::Resume(id) | Self::Kill(id) => format!("operation {id}"),
            Self::Restart(keys) => list(keys),
            Self::Override { instance, .. } => instance.to_string(),
            Self::Purged(id) => format!("instance {id}"),
            Self::RefreshNodes { .. } => "nodes".into(),
        }
    }
}

impl Ledger {
    /// `by` names the person. A refusal leaves the ledger as it was.
    pub fn grant(&mut self, request: Request, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        match request {
            Request::Approve(plan) => self.approve(plan, by, now),
            Request::Pause(id) => self.steer(id, OperationState::Paused, by, now),
            Request::Resume(id) => self.steer(id, OperationState::Running, by, now),
            Request::Kill(id) => self.steer(id, OperationState::Killed, by, now),
            Request::Restart(keys) => {
                let step = |key| {
                    let label = self.records.get(&key).ok_or(Refusal::NoInstance(key))?.applied.label();
                    Ok(OperationStep::pending(key, label, Action::Restart, format!("{by} asked for it")))
                };
                let steps = keys.into_iter().map(step).collect::<Result<_, _>>()?;
                Ok(self.open_operation(OperationKind::Restart, by, steps, now))
            }
            Request::Override { instance, partitions } => {
                let record = self.records.get_mut(&instance).ok_or(Refusal::NoInstance(instance))?;
                let all: Vec<_> = partitions.iter().map(ToString::to_string).collect();
                let message = format!("{by} lets its next stop put partitions {} at risk", all.join(", "));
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

    fn approve(&mut self, plan: String, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        let waiting = self.waiting_candidate().filter(|candidate| candidate.plan_id == plan);
        let enacted = waiting.map(|candidate| self.enact(candidate, now)).is_some();
        let Some(revision) = self.revision.clone().filter(|revision| revision.plan_id == plan) else {
            return Err(Refusal::OtherPlan(plan));
        };
        let awaited = self.awaited_consents();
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

    fn steer(&mut self, id: u64, to: OperationState, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        use OperationState::{Failed, Killed, Paused, Running};
        let revision = self.revision_number();
        let operation = self.operations.iter_mut().find(|operation| operation.id == id);
        let operation = operation.ok_or(Refusal::NoOperation(id))?;
        let (state, kind) = (operation.state, operation.kind);
        let (done, is_possible) = match to {
            Paused if kind == OperationKind::Repair => return Err(Refusal::Repair(id)),
            Paused => ("paused", state == Running),
            Running => ("resumed", matches!(state, Paused | Failed | Killed) && kind != OperationKind::Repair),
            _ => ("killed", operation.is_open() || operation.steps.iter().any(|step| step.gate.is_some())),
        };
        if !is_possible {
            return Err(Refusal::WrongState { id, state, done });
        }
        if to == Running && state != Paused && kind != OperationKind::Restart && operation.revision != revision {
            return Err(Refusal::Overtaken(id));
        }
        for step in operation.steps.iter_mut().filter(|step| to == Killed && step.gate.is_some()) {
            step.end(StepState::Abandoned, now);
        }
        Ok(operation.enter(to, format!("{done} by {by}"), now))
    }
}
