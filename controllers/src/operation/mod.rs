//! Operations: the stored account of everything that disturbs the cluster on purpose.

mod watch;

use serde::{Deserialize, Serialize};

pub use watch::unfinished;

use crate::access::Caller;
use crate::block::{Block, Reason};
use crate::event::Event;
use crate::ledger::Ledger;
use crate::maintenance::Program;
use crate::names::{GroupName, InstanceKey, QueueName};
use crate::plan::{Action, Plan, Step};
use crate::queues::{Priority, Rejection};
use crate::rescue::Task;
use crate::safety::gate::Gate;
use crate::time::Timestamp;

/// How many ended Operations are kept.
const KEPT: usize = 100;
/// The owner of what adm does by itself.
pub(crate) const ADM: &str = "adm";

/// Which Operation a step belongs to. The earlier ones have their turn first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Repair,
    Requested(u64),
    Rollout,
    Drain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperationKind {
    Rollout,
    Repair,
    Restart,
    Drain,
    /// Someone else's program runs it.
    Maintenance,
    Replace,
    Stop,
    Start,
    Backup,
    Restore,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub id: u64,
    pub kind: OperationKind,
    pub owner: String,
    /// The owner's primary group.
    pub group: Option<GroupName>,
    /// Of a rollout or a drain, that of its next step.
    pub queue: QueueName,
    pub priority: Priority,
    pub revision: u64,
    pub state: OperationState,
    pub started: Timestamp,
    pub finished: Option<Timestamp>,
    pub steps: Vec<OperationStep>,
    /// Every change of state, oldest first.
    pub history: Vec<Transition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<Program>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperationState {
    /// Its program has not registered yet, or its queue has no room.
    Accepted,
    Running,
    Paused,
    Succeeded,
    Failed,
    Killed,
    /// A newer revision overtook it.
    Superseded,
    /// Nothing called for it any more.
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    pub at: Timestamp,
    pub state: OperationState,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperationStep {
    pub key: InstanceKey,
    /// `HOST/NAME`.
    pub instance: String,
    pub action: Action,
    pub cause: String,
    pub state: StepState,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    /// Of a restart: stored before the stop, and dropped once the instance is fully back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepState {
    Pending,
    Active,
    Done,
    Failed,
    /// adm no longer waits for it.
    Abandoned,
}

impl OperationStep {
    pub(crate) fn pending(key: InstanceKey, instance: String, action: Action, cause: String) -> Self {
        Self { key, instance, action, cause, state: StepState::Pending, started: None, finished: None, gate: None }
    }

    fn of(step: &Step) -> Self {
        Self::pending(step.key, step.label(), step.action, step.cause.clone())
    }

    pub(crate) fn end(&mut self, state: StepState, now: Timestamp) {
        (self.state, self.finished, self.gate) = (state, Some(now), None);
    }

    pub(crate) fn activate(&mut self, now: Timestamp) {
        if self.state == StepState::Pending {
            (self.state, self.started) = (StepState::Active, Some(now));
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, StepState::Pending | StepState::Active)
    }
}

impl Operation {
    pub fn purpose(&self) -> Purpose {
        match self.kind {
            OperationKind::Rollout => Purpose::Rollout,
            OperationKind::Repair => Purpose::Repair,
            OperationKind::Drain => Purpose::Drain,
            _ => Purpose::Requested(self.id),
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, OperationState::Accepted | OperationState::Running | OperationState::Paused)
    }

    /// Even one that has ended keeps its slots until their instances are back.
    pub(crate) fn holds_slots(&self) -> bool {
        self.steps.iter().any(|step| step.gate.is_some())
            || self.program.as_ref().is_some_and(|it| !it.loans.is_empty())
    }

    /// What adm does by itself is nobody's, whatever a user is called.
    pub fn is_owned_by(&self, caller: &Caller) -> bool {
        matches!(self.purpose(), Purpose::Requested(_)) && self.owner == caller.user.as_str()
    }

    pub fn done(&self) -> usize {
        self.steps.iter().filter(|step| step.state == StepState::Done).count()
    }

    /// The steps that are done or still to do.
    pub fn total(&self) -> usize {
        self.done() + self.steps.iter().filter(|step| step.is_open()).count()
    }

    pub fn tally(&self) -> String {
        format!("{} of {} steps are done", self.done(), self.total())
    }

    pub(crate) fn enter(&mut self, state: OperationState, message: String, at: Timestamp) -> Event {
        self.state = state;
        self.finished = (!self.is_open()).then_some(at);
        if self.finished.is_some() {
            self.program.iter_mut().for_each(|program| program.give_all_back(at));
        }
        let event = Event::new(at, format!("operation/{}", self.id), format!("{state:?}"), &message);
        self.history.push(Transition { at, state, message });
        event.warn_if(state == OperationState::Failed)
    }

    /// Replaces the steps to come by those of `plan`. A step other than a restart is over once the plan lacks it.
    fn follow(&mut self, plan: &Plan, now: Timestamp) {
        let purpose = Some(self.purpose());
        let planned: Vec<_> = plan.steps.iter().filter(|step| step.purpose == purpose).collect();
        let is_same = |own: &OperationStep, step: &Step| (own.key, own.action) == (step.key, step.action);
        self.steps.retain(|step| step.state != StepState::Pending);
        for own in self.steps.iter_mut().filter(|own| own.is_open() && own.gate.is_none()) {
            if !planned.iter().any(|step| is_same(own, step)) {
                let is_undone = plan.steps.iter().any(|step| step.key == own.key && step.action == Action::Reopen);
                own.end(if is_undone { StepState::Abandoned } else { StepState::Done }, now);
            }
        }
        let active: Vec<_> = self.steps.iter().filter(|own| own.is_open()).cloned().collect();
        let to_come = planned.into_iter().filter(|step| !active.iter().any(|own| is_same(own, step)));
        self.steps.extend(to_come.map(OperationStep::of));
    }
}

impl Ledger {
    pub fn open_operations(&self) -> impl Iterator<Item = &Operation> {
        self.operations.iter().filter(|operation| operation.is_open())
    }

    pub fn operation(&self, id: u64) -> Option<&Operation> {
        self.operations.iter().rfind(|operation| operation.id == id)
    }

    pub(crate) fn operation_mut(&mut self, id: u64) -> Option<&mut Operation> {
        self.operations.iter_mut().rfind(|operation| operation.id == id)
    }

    pub fn may_steer(&self, operation: &Operation, caller: &Caller) -> bool {
        operation.is_owned_by(caller) || self.cluster.queues.may_administer(&operation.queue, caller)
    }

    /// Opens a person's operation, with no steps yet, in the queue that it belongs to. Gives its id.
    pub(crate) fn submit(
        &mut self,
        kind: OperationKind,
        queue: Option<&QueueName>,
        priority: Priority,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<(u64, Event), Rejection> {
        let open: Vec<_> = self.open_operations().map(|operation| &operation.queue).collect();
        let queue = self.cluster.queues.place(queue, caller, &open)?;
        let event = self.open_operation(kind, caller.user.as_str(), Vec::new(), now);
        let place = |new: &mut Operation| {
            (new.group, new.queue, new.priority) = (caller.primary_group.clone(), queue, priority);
            new.id
        };
        Ok((self.operations.last_mut().map_or(0, place), event))
    }

    /// Whether a restart, a batch of moves or a rescue is under way.
    pub fn is_disturbed(&self) -> bool {
        self.open_operations().any(|it| it.task.is_some() && it.state == OperationState::Running)
            || self.gates().next().is_some()
            || self.records.values().any(|record| record.batch().is_some())
    }

    /// Every restart whose instance is not fully back yet.
    pub fn gates(&self) -> impl Iterator<Item = (&Operation, &OperationStep, &Gate)> {
        self.operations.iter().flat_map(|operation| {
            operation.steps.iter().filter_map(move |step| Some((operation, step, step.gate.as_ref()?)))
        })
    }

    pub(crate) fn latest(&self, purpose: Purpose) -> Option<&Operation> {
        self.operations.iter().rfind(|operation| operation.purpose() == purpose)
    }

    pub(crate) fn current_mut(&mut self, purpose: Purpose) -> Option<&mut Operation> {
        self.operations.iter_mut().rfind(|operation| operation.purpose() == purpose && operation.is_open())
    }

    /// Why no step of `purpose` may begin. A newer revision ends a failure or a kill, but not a pause.
    pub fn halt(&self, purpose: Purpose) -> Option<Block> {
        let operation = self.latest(purpose).filter(|_| purpose != Purpose::Repair)?;
        let (id, why) = (operation.id, &operation.history.last()?.message);
        let resume = format!("run `adm op resume {id}`");
        let (reason, message, remedy) = match operation.state {
            OperationState::Paused => (Reason::Paused, format!("operation {id} was {why}"), resume),
            _ if operation.revision != self.revision_number() || operation.program.is_some() => return None,
            OperationState::Killed => {
                (Reason::Killed, format!("operation {id} was {why}"), format!("edit the manifests, or {resume}"))
            }
            OperationState::Failed => (
                Reason::OperationFailed,
                format!("operation {id} failed: {why}"),
                format!("mend the manifests, or {resume} to try again"),
            ),
            _ => return None,
        };
        Some(Block::hold(reason, message, remedy))
    }

    pub(crate) fn open_operation(
        &mut self,
        kind: OperationKind,
        owner: &str,
        steps: Vec<OperationStep>,
        now: Timestamp,
    ) -> Event {
        let mut excess = self.operations.len().saturating_sub(KEPT);
        let (id, revision) = (self.operations.last().map_or(1, |last| last.id + 1), self.revision_number());
        let halting = [Purpose::Rollout, Purpose::Drain].map(|purpose| self.latest(purpose).map(|last| last.id));
        self.operations.retain(|old| {
            let is_over = !old.is_open() && !old.holds_slots();
            let goes = excess > 0 && is_over && !halting.contains(&Some(old.id));
            excess -= usize::from(goes);
            !goes
        });
        let state = if kind == OperationKind::Maintenance { OperationState::Accepted } else { OperationState::Running };
        let (owner, (group, queue, priority, history, program)) = (String::from(owner), Default::default());
        let message = format!("{} begun by {owner}", format!("{kind:?}").to_lowercase());
        let mut operation = Operation {
            id,
            kind,
            owner,
            group,
            queue,
            priority,
            revision,
            state,
            started: now,
            finished: None,
            steps,
            history,
            program,
            task: None,
        };
        let event = operation.enter(state, message, now);
        self.operations.push(operation);
        event
    }

    fn ensure_open(&mut self, purpose: Purpose, now: Timestamp) -> Option<Event> {
        let kind = match purpose {
            Purpose::Repair => OperationKind::Repair,
            Purpose::Rollout => OperationKind::Rollout,
            Purpose::Drain => OperationKind::Drain,
            Purpose::Requested(_) => return None,
        };
        self.current_mut(purpose).is_none().then(|| self.open_operation(kind, ADM, Vec::new(), now))
    }

    /// Stores that `step` is about to be taken. A restart brings its `gate`.
    pub(crate) fn activate(&mut self, step: &Step, mut gate: Option<Gate>, now: Timestamp) {
        let Some(purpose) = step.purpose else { return };
        if let Some(gate) = &mut gate
            && let Some((_, _, first)) = self.gates().find(|(_, own, _)| own.key == step.key)
        {
            // The restart was cut off, and is still its first Operation's.
            if purpose == Purpose::Repair {
                return;
            }
            gate.inherit(first);
        }
        self.ensure_open(purpose, now);
        for operation in &mut self.operations {
            // One restart does for all who have asked for it.
            let takes_part = operation.is_open()
                && (operation.purpose() == purpose || gate.is_some() && operation.kind == OperationKind::Restart);
            let is_own = operation.is_open() && operation.purpose() == purpose;
            let mut same = operation.steps.iter_mut().filter(|own| own.is_open() && own.action == step.action);
            match same.find(|own| own.key == step.key) {
                Some(own) if takes_part => {
                    own.activate(now);
                    own.gate = gate.clone();
                }
                Some(own) if own.gate.is_some() => own.end(StepState::Abandoned, now),
                None if is_own => operation.steps.push(OperationStep {
                    state: StepState::Active,
                    started: Some(now),
                    gate: gate.clone(),
                    ..OperationStep::of(step)
                }),
                _ => {}
            }
        }
    }

    /// Opens the Operations that `plan` calls for, lists their steps to come, and ends those that have none left.
    pub fn follow_plan(&mut self, plan: &Plan, now: Timestamp) -> Vec<Event> {
        self.cluster.turns = plan.turns.memory.clone();
        self.note_outages(&plan.turns.outages);
        let mut events: Vec<_> =
            plan.turns.decisions.iter().filter_map(|(id, decision)| self.decide(*id, decision, now)).collect();
        for purpose in [Purpose::Rollout, Purpose::Drain] {
            let is_due = plan.steps.iter().any(|step| step.purpose == Some(purpose) && !step.is_held());
            if is_due && self.halt(purpose).is_none() {
                events.extend(self.ensure_open(purpose, now));
            }
            let next = plan
                .steps
                .iter()
                .find(|step| step.purpose == Some(purpose))
                .map(|step| self.claimant(purpose, step.key));
            self.current_mut(purpose).into_iter().zip(next).for_each(|(operation, (_, queue))| operation.queue = queue);
        }
        for operation in self.operations.iter_mut().filter(|operation| operation.is_open()) {
            match operation.kind {
                OperationKind::Rollout | OperationKind::Drain
                    if plan.is_partial && operation.state == OperationState::Paused =>
                {
                    continue;
                }
                OperationKind::Rollout | OperationKind::Drain => operation.follow(plan, now),
                OperationKind::Maintenance | OperationKind::Backup | OperationKind::Restore => continue,
                OperationKind::Replace => {}
                OperationKind::Repair | OperationKind::Restart | OperationKind::Stop | OperationKind::Start => {
                    operation.steps.retain(|step| !step.is_open() || self.records.contains_key(&step.key));
                }
            }
            if !operation.steps.iter().any(OperationStep::is_open) {
                let failed =
                    operation.steps.iter().find(|step| operation.task.is_some() && step.state == StepState::Failed);
                let (state, message) = match failed {
                    Some(step) => (OperationState::Failed, format!("{}: {}", step.instance, step.cause)),
                    None if operation.done() > 0 => (OperationState::Succeeded, operation.tally()),
                    None => (OperationState::Cancelled, operation.tally()),
                };
                events.push(operation.enter(state, message, now));
            }
        }
        events
    }
}
