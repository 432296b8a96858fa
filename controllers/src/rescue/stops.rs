//! `adm stop` and `adm start`. A stop is stored with its instance, and lasts until a start.

use std::collections::BTreeSet;

use super::{Task, impossible};
use crate::access::Caller;
use crate::block::{Block, Reason};
use crate::event::Event;
use crate::health;
use crate::ledger::{Ledger, Record};
use crate::names::InstanceKey;
use crate::observed::Observed;
use crate::operation::{Operation, OperationKind, OperationStep, StepState};
use crate::plan::Action;
use crate::queues::Priority;
use crate::request::Refusal;
use crate::time::Timestamp;
use crate::world::World;

impl Record {
    /// Why adm starts it no more.
    pub fn stoppage(&self) -> Option<Block> {
        let remedy = || format!("run `adm start {}`, or `adm start --all`", self.applied.label());
        self.stopped.then(|| Block::hold(Reason::Stopped, "it has been stopped on purpose", remedy()))
    }
}

impl Ledger {
    /// The operation that is still to stop it.
    pub(crate) fn stop_asked(&self, key: InstanceKey) -> Option<&Operation> {
        self.open_of(OperationKind::Stop)
            .filter(|it| it.steps.iter().any(|step| step.key == key && step.is_open()))
            .last()
    }

    fn steps_for<'a>(
        &self,
        keys: impl Iterator<Item = &'a InstanceKey>,
        action: Action,
        by: &str,
    ) -> Result<Vec<OperationStep>, Refusal> {
        let step =
            |key: &InstanceKey| self.records.get(key).map(|_| self.step(*key, action, format!("{by} asked for it")));
        keys.map(|key| step(key).ok_or(Refusal::NoInstance(*key))).collect()
    }

    pub(super) fn stop(
        &mut self,
        keys: &BTreeSet<InstanceKey>,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Event, Refusal> {
        let steps = self.steps_for(keys.iter(), Action::Stop, caller.user.as_str())?;
        let (id, event) = self.submit(OperationKind::Stop, None, Priority::Normal, caller, now)?;
        self.operation_mut(id).ok_or(Refusal::NoOperation(id))?.steps = steps;
        Ok(event)
    }

    pub(super) fn stop_all(&mut self, force: bool, by: &str, now: Timestamp) -> Event {
        let steps = self.steps_for(self.records.keys().rev(), Action::Stop, by).unwrap_or_default();
        self.begin(OperationKind::Stop, Some(Task::StopAll { force }), steps, by, now)
    }

    /// The order needs no care: whatever needs the masters or a volume waits for them, as at every start.
    pub(super) fn start(&mut self, keys: &BTreeSet<InstanceKey>, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        let is_stopped =
            |key: &&InstanceKey| self.records.get(key).is_none_or(|it| it.stopped) || self.stop_asked(**key).is_some();
        let steps = self.steps_for(keys.iter().filter(is_stopped), Action::Start, by)?;
        if steps.is_empty() {
            return impossible("none of that has been stopped with `adm stop`");
        }
        let stops = self.operations.iter_mut().filter(|operation| operation.kind == OperationKind::Stop);
        for step in
            stops.flat_map(|operation| &mut operation.steps).filter(|step| step.is_open() && keys.contains(&step.key))
        {
            step.end(StepState::Abandoned, now);
        }
        self.records.iter_mut().filter(|(key, _)| keys.contains(key)).for_each(|(_, record)| record.stopped = false);
        Ok(self.begin(OperationKind::Start, None, steps, by, now))
    }

    pub(super) fn advance_stops(&mut self, observed: &Observed, now: Timestamp) {
        let world = World { ledger: self, observed, now };
        let is_done = |step: &OperationStep| match (step.action, self.records.get(&step.key)) {
            (Action::Stop, Some(record)) => world.is_stopped(record),
            (Action::Start, Some(record)) => record.stopped || health::serving(&world, record).is_ok(),
            _ => false,
        };
        let is_concerned =
            |it: &&Operation| matches!(it.kind, OperationKind::Stop | OperationKind::Start | OperationKind::Repair);
        let steps = self
            .open_operations()
            .filter(is_concerned)
            .flat_map(|it| it.steps.iter().enumerate().map(|(index, step)| (it.id, index, step)));
        let done: Vec<_> =
            steps.filter(|(_, _, step)| step.is_open() && is_done(step)).map(|(id, index, _)| (id, index)).collect();
        for (id, index) in done {
            let Some(operation) = self.operations.iter_mut().find(|operation| operation.id == id) else { continue };
            let step = &mut operation.steps[index];
            step.end(StepState::Done, now);
            // One that was down already must stay so.
            let record = self.records.get_mut(&step.key).filter(|_| operation.kind == OperationKind::Stop);
            record.into_iter().for_each(|record| record.stopped = true);
        }
    }
}
