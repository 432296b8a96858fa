//! Operations: the stored account of everything that stops an instance on purpose.

use serde::{Deserialize, Serialize};

use crate::block::Block;
use crate::event::Event;
use crate::health;
use crate::ledger::Ledger;
use crate::names::InstanceKey;
use crate::observed::Observed;
use crate::plan::{Action, Plan};
use crate::safety::gate::{self, Baseline};
use crate::time::Timestamp;
use crate::world::World;

const KEPT: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub id: u64,
    pub revision: u64,
    pub state: OperationState,
    pub started: Timestamp,
    pub finished: Option<Timestamp>,
    pub steps: Vec<OperationStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperationState {
    Running,
    Succeeded,
    /// A newer revision overtook it.
    Superseded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperationStep {
    pub key: InstanceKey,
    /// `HOST/NAME`.
    pub instance: String,
    pub cause: String,
    #[serde(flatten)]
    pub state: StepState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state")]
pub enum StepState {
    Pending,
    /// Stored before the stop, and left only when the instance is fully back.
    Active {
        started: Timestamp,
        before: Baseline,
    },
    Done {
        started: Timestamp,
        finished: Timestamp,
    },
}

impl Operation {
    pub fn done(&self) -> usize {
        self.steps.iter().filter(|step| matches!(step.state, StepState::Done { .. })).count()
    }

    pub fn active(&self) -> impl Iterator<Item = &OperationStep> {
        self.steps.iter().filter(|step| matches!(step.state, StepState::Active { .. }))
    }

    fn end(&mut self, state: OperationState, now: Timestamp) -> Event {
        (self.state, self.finished) = (state, Some(now));
        Event::new(
            now,
            format!("operation/{}", self.id),
            format!("{state:?}"),
            format!("{} restarts done", self.done()),
        )
    }
}

impl OperationStep {
    /// What this step still waits for, if it is active.
    pub fn unfinished(&self, world: &World<'_>) -> Option<Block> {
        let StepState::Active { before, .. } = &self.state else { return None };
        gate::is_back(world, world.ledger.records.get(&self.key)?, before).err()
    }
}

impl Ledger {
    pub fn running_operation(&self) -> Option<&Operation> {
        self.operations.last().filter(|operation| operation.state == OperationState::Running)
    }

    fn running_operation_mut(&mut self) -> Option<&mut Operation> {
        self.operations.last_mut().filter(|operation| operation.state == OperationState::Running)
    }

    fn open_operation(&mut self, steps: Vec<OperationStep>, now: Timestamp) {
        let id = self.operations.last().map_or(1, |last| last.id + 1);
        let revision = self.revision.as_ref().map_or(0, |revision| revision.number);
        self.operations.push(Operation {
            id,
            revision,
            state: OperationState::Running,
            started: now,
            finished: None,
            steps,
        });
        self.operations.drain(..self.operations.len().saturating_sub(KEPT));
    }

    /// Stores that `step` is about to stop its instance.
    pub(crate) fn activate(&mut self, mut step: OperationStep, now: Timestamp) {
        if self.running_operation().is_none() {
            self.open_operation(Vec::new(), now);
        }
        let Some(operation) = self.running_operation_mut() else { return };
        // A second try keeps the first baseline: the first try must not excuse its own damage.
        if let Some(first) = operation.active().find(|active| active.key == step.key) {
            step.state = first.state.clone();
        }
        operation.steps.retain(|other| other.key != step.key || matches!(other.state, StepState::Done { .. }));
        operation.steps.push(step);
    }

    /// Ends the steps whose instance is back, and lets a newer revision overtake.
    pub(crate) fn advance_operation(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        let world = World { ledger: self, observed, now };
        let Some(operation) = self.running_operation() else { return Vec::new() };
        let back: Vec<_> =
            operation.active().filter(|step| step.unfinished(&world).is_none()).map(|step| step.key).collect();
        let overtaken = self.revision.as_ref().is_some_and(|revision| revision.number != operation.revision);
        // An instance on its way back still has the turn. One that is stuck only holds up its own role.
        let is_stuck = |key| {
            self.records
                .get(key)
                .is_some_and(|record| health::serving(&world, record).is_err_and(|block| block.is_hold()))
        };
        let carried: Vec<_> = operation
            .active()
            .filter(|step| overtaken && !back.contains(&step.key) && !is_stuck(&step.key))
            .cloned()
            .collect();

        let Some(operation) = self.running_operation_mut() else { return Vec::new() };
        for step in operation.steps.iter_mut().filter(|step| back.contains(&step.key)) {
            if let StepState::Active { started, .. } = step.state {
                step.state = StepState::Done { started, finished: now };
            }
        }
        let ended = overtaken.then(|| operation.end(OperationState::Superseded, now));
        if !carried.is_empty() {
            self.open_operation(carried, now);
        }
        ended.into_iter().collect()
    }

    /// Lists the restarts that are still to come in the running Operation, and ends it when none is left.
    pub fn follow_plan(&mut self, plan: &Plan, now: Timestamp) -> Option<Event> {
        let operation = self.running_operation_mut()?;
        operation.steps.retain(|step| step.state != StepState::Pending);
        let active: Vec<_> = operation.active().map(|step| step.key).collect();
        let to_come = plan
            .steps
            .iter()
            .filter(|step| step.action == Action::Restart && !step.is_held() && !active.contains(&step.key));
        operation.steps.extend(to_come.map(|step| step.as_operation_step(StepState::Pending)));
        (operation.done() == operation.steps.len()).then(|| operation.end(OperationState::Succeeded, now))
    }
}
