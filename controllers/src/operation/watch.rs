//! Follows each restart to its end: back and soaked, or failed and rolled back.

use std::sync::Arc;

use super::{ADM, Operation, OperationKind, OperationState, OperationStep, Purpose, StepState};
use crate::block::{Block, Reason};
use crate::event::Event;
use crate::instance::Instance;
use crate::ledger::{Ledger, Record};
use crate::names::InstanceKey;
use crate::observed::Observed;
use crate::safety::gate::{Gate, Passage};
use crate::time::Timestamp;
use crate::upgrade;
use crate::world::World;

impl Operation {
    fn passage(&self, world: &World<'_>, step: &OperationStep, gate: &Gate) -> Passage {
        match world.ledger.records.get(&step.key) {
            Some(record) => gate.passage(world, record, self.kind),
            None => Passage::Through,
        }
    }
}

/// What the restart or the loan of an instance still waits for, if one is under way.
pub fn unfinished(world: &World<'_>, key: InstanceKey) -> Option<Block> {
    let Some((operation, step, gate)) = world.ledger.gates().find(|(_, step, _)| step.key == key) else {
        let (_, loan) = world.ledger.loan(key.ip)?;
        return world.ledger.lent(key.ip).or_else(|| Some(loan.awaited(world).find(|(awaited, _)| *awaited == key)?.1));
    };
    match operation.passage(world, step, gate) {
        Passage::Away(block) | Passage::Soaking(block, _) => Some(block),
        Passage::Through | Passage::Failed(_) => None,
    }
}

impl Ledger {
    pub(crate) fn advance_operations(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        let mut events = self.overtake(observed, now);
        let world = World { ledger: self, observed, now };
        let passages: Vec<_> = self
            .gates()
            .map(|(operation, step, gate)| (operation.id, step.key, operation.passage(&world, step, gate)))
            .collect();
        for (id, key, passage) in passages {
            let operation = self.operations.iter_mut().filter(|operation| operation.id == id);
            let mut steps = operation.flat_map(|operation| &mut operation.steps);
            let Some(step) = steps.find(|step| step.key == key && step.gate.is_some()) else { continue };
            match passage {
                Passage::Away(_) => {}
                Passage::Soaking(_, back) => step.gate.iter_mut().for_each(|gate| gate.back = Some(back.clone())),
                Passage::Through => step.end(StepState::Done, now),
                Passage::Failed(cause) => {
                    step.end(StepState::Failed, now);
                    events.extend(self.fail_restart(id, key, &cause, now));
                }
            }
        }
        let gated: Vec<_> = self.gates().map(|(_, step, _)| step.key).collect();
        for (_, record) in
            self.records.iter_mut().filter(|(key, record)| record.has_been_ready() && !gated.contains(key))
        {
            record.fallback = None;
        }
        events
    }

    /// A newer revision takes over the rollout, with the restarts that are on their way back. A drain just goes on.
    fn overtake(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        let revision = self.revision_number();
        self.current_mut(Purpose::Drain).into_iter().for_each(|drain| drain.revision = revision);
        let Some(old) = self.latest(Purpose::Rollout).filter(|old| old.is_open() && old.revision != revision) else {
            return Vec::new();
        };
        let world = World { ledger: self, observed, now };
        let is_stuck = |block: Block| block.is_hold() || block.reason == Reason::HostUnreachable;
        let is_moving = |step: &&OperationStep| {
            let is_failing = || step.gate.as_ref().map(|gate| old.passage(&world, step, gate));
            matches!(is_failing(), Some(Passage::Failed(_))) || !unfinished(&world, step.key).is_some_and(is_stuck)
        };
        let carried: Vec<_> = old.steps.iter().filter(|step| step.gate.is_some()).filter(is_moving).cloned().collect();
        let pause = old.history.last().filter(|last| last.state == OperationState::Paused).cloned();

        let Some(old) = self.current_mut(Purpose::Rollout) else { return Vec::new() };
        let mut events = vec![old.enter(OperationState::Superseded, format!("overtaken by revision {revision}"), now)];
        for step in old.steps.iter_mut().filter(|step| step.state == StepState::Active) {
            step.end(StepState::Abandoned, now);
        }
        if !carried.is_empty() || pause.is_some() {
            events.push(self.open_operation(OperationKind::Rollout, ADM, carried, now));
        }
        let new = self.current_mut(Purpose::Rollout).zip(pause);
        events.extend(new.map(|(new, pause)| new.enter(pause.state, pause.message, now)));
        events
    }

    fn fail_restart(&mut self, id: u64, key: InstanceKey, cause: &str, now: Timestamp) -> Option<Event> {
        let record = self.records.get(&key)?;
        let label = record.applied.label();
        // A change that the manifests have moved on from says nothing against them.
        let is_outdated = self.next_formation().is_none()
            && self.wanted(key).is_none_or(|wanted| wanted.hash != record.applied.hash)
            && record.fallback.is_some();
        let message = match self.way_back(record) {
            Some(Ok(good)) => {
                let record = self.records.get_mut(&key)?;
                (record.applied, record.fallback) = (good, None);
                format!("{label} was rolled back, because {cause}")
            }
            Some(Err(danger)) => format!("{label} cannot be rolled back ({danger}), and {cause}"),
            None => format!("{label} has not come back: {cause}"),
        };
        let operation = self.operations.iter_mut().find(|operation| operation.id == id)?;
        Some(match operation.is_open() && !is_outdated {
            true => operation.enter(OperationState::Failed, message, now),
            false => Event::new(now, label, Reason::StepFailed, message).warn_if(true),
        })
    }

    /// What the instance last worked as, or why it must not become that again. `None` if nothing has changed.
    fn way_back(&self, record: &Record) -> Option<Result<Arc<Instance>, &'static str>> {
        let (now, good) = (&record.applied, record.fallback.as_ref()?.with_masters(self.cluster.formation.as_ref()?));
        let versions = self.version_of(now).zip(self.version_of(&good));
        let danger = versions.and_then(|(from, to)| upgrade::downgrade_danger(self, now.role(), from, to));
        match danger {
            _ if good.hash == now.hash => None,
            _ if !now.disks().eq(good.disks()) => Some(Err("its disks have changed")),
            Some((danger, _)) => Some(Err(danger)),
            None => Some(Ok(good)),
        }
    }

    pub(crate) fn fail_drain(&mut self, key: InstanceKey, cause: &str, now: Timestamp) -> Option<Event> {
        let label = self.records.get(&key)?.applied.label();
        let message = format!("the masters could not drain {label}: {cause}");
        Some(self.current_mut(Purpose::Drain)?.enter(OperationState::Failed, message, now))
    }
}
