//! Keeps the stored operations in step with the plan.

use super::Plan;
use super::step::Step;
use super::turns::claims;
use crate::model::action::Action;
use crate::model::event::Event;
use crate::model::names::InstanceKey;
use crate::model::time::Timestamp;
use crate::safety::writes::outage::Outages;
use crate::state::consent::Consent;
use crate::state::gate::Gate;
use crate::state::ledger::Ledger;
use crate::state::operation::{
    ADM, Operation, OperationKind, OperationState, OperationStep, Purpose, StepState,
};
use crate::state::records::Record;
use crate::workflows::maintenance::loans;
use crate::workflows::operations;

/// Opens the Operations that `plan` calls for, lists their steps to come, and ends those that have none left.
pub fn follow_plan(ledger: &mut Ledger, plan: &Plan, now: Timestamp) -> Vec<Event> {
    ledger.cluster.turns = plan.turns.memory.clone();
    note_outages(ledger, &plan.turns.outages);
    let mut events: Vec<_> = plan
        .turns
        .decisions
        .iter()
        .filter_map(|(id, decision)| loans::carry_out(ledger, *id, decision, now))
        .collect();
    for purpose in [Purpose::Rollout, Purpose::Drain] {
        let is_due = plan
            .steps
            .iter()
            .any(|step| step.purpose == Some(purpose) && !step.is_held());
        if is_due && operations::halt(ledger, purpose).is_none() {
            events.extend(ensure_open(ledger, purpose, now));
        }
        let next = plan
            .steps
            .iter()
            .find(|step| step.purpose == Some(purpose))
            .map(|step| claims::claimant_of(ledger, purpose, step.key));
        ledger
            .operations
            .current_mut(purpose)
            .into_iter()
            .zip(next)
            .for_each(|(operation, (_, queue))| operation.queue = queue);
    }
    for operation in ledger
        .operations
        .iter_mut()
        .filter(|operation| operation.is_open())
    {
        match operation.kind {
            OperationKind::Rollout | OperationKind::Drain
                if plan.is_partial && operation.state == OperationState::Paused =>
            {
                continue;
            }
            OperationKind::Rollout | OperationKind::Drain => follow_steps(operation, plan, now),
            OperationKind::Maintenance | OperationKind::Backup | OperationKind::Restore => continue,
            OperationKind::Replace => {}
            OperationKind::Repair
            | OperationKind::Restart
            | OperationKind::Stop
            | OperationKind::Start => {
                operation
                    .steps
                    .retain(|step| !step.is_open() || ledger.records.contains_key(&step.key));
            }
        }
        if !operation.steps.iter().any(OperationStep::is_open) {
            let failed = operation
                .steps
                .iter()
                .find(|step| operation.task.is_some() && step.state == StepState::Failed);
            let (state, message) = match failed {
                Some(step) => (
                    OperationState::Failed,
                    format!("{}: {}", step.instance, step.cause),
                ),
                None if operation.done() > 0 => (OperationState::Succeeded, operation.tally()),
                None => (OperationState::Cancelled, operation.tally()),
            };
            events.push(operation.enter(state, message, now));
        }
    }
    events
}

/// Replaces the steps to come by those of `plan`. A step other than a restart is over once the plan lacks it.
fn follow_steps(operation: &mut Operation, plan: &Plan, now: Timestamp) {
    let purpose = Some(operation.purpose());
    let planned: Vec<_> = plan
        .steps
        .iter()
        .filter(|step| step.purpose == purpose)
        .collect();
    let is_same =
        |own: &OperationStep, step: &Step| (own.key, own.action) == (step.key, step.action);
    operation
        .steps
        .retain(|step| step.state != StepState::Pending);
    for own in operation
        .steps
        .iter_mut()
        .filter(|own| own.is_open() && own.gate.is_none())
    {
        if !planned.iter().any(|step| is_same(own, step)) {
            let is_undone = plan
                .steps
                .iter()
                .any(|step| step.key == own.key && step.action == Action::Reopen);
            own.end(
                if is_undone {
                    StepState::Abandoned
                } else {
                    StepState::Done
                },
                now,
            );
        }
    }
    let active: Vec<_> = operation
        .steps
        .iter()
        .filter(|own| own.is_open())
        .cloned()
        .collect();
    let to_come = planned
        .into_iter()
        .filter(|step| !active.iter().any(|own| is_same(own, step)));
    operation.steps.extend(to_come.map(pending_step));
}

fn pending_step(step: &Step) -> OperationStep {
    OperationStep::pending(step.key, step.label(), step.action, step.cause.clone())
}

/// Stores that `step` is about to be taken. A restart brings its `gate`.
pub(crate) fn activate(ledger: &mut Ledger, step: &Step, mut gate: Option<Gate>, now: Timestamp) {
    let Some(purpose) = step.purpose else { return };
    if let Some(gate) = &mut gate
        && let Some((_, _, first)) = ledger
            .operations
            .gates()
            .find(|(_, own, _)| own.key == step.key)
    {
        // The restart was cut off, and is still its first Operation's.
        if purpose == Purpose::Repair {
            return;
        }
        gate.inherit(first);
    }
    ensure_open(ledger, purpose, now);
    for operation in ledger.operations.iter_mut() {
        // One restart does for all who have asked for it.
        let takes_part = operation.is_open()
            && (operation.purpose() == purpose
                || gate.is_some() && operation.kind == OperationKind::Restart);
        let is_own = operation.is_open() && operation.purpose() == purpose;
        let mut same = operation
            .steps
            .iter_mut()
            .filter(|own| own.is_open() && own.action == step.action);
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
                ..pending_step(step)
            }),
            _ => {}
        }
    }
}

fn ensure_open(ledger: &mut Ledger, purpose: Purpose, now: Timestamp) -> Option<Event> {
    let kind = match purpose {
        Purpose::Repair => OperationKind::Repair,
        Purpose::Rollout => OperationKind::Rollout,
        Purpose::Drain => OperationKind::Drain,
        Purpose::Requested(_) => return None,
    };
    ledger
        .operations
        .current_mut(purpose)
        .is_none()
        .then(|| operations::open(ledger, kind, ADM, Vec::new(), now))
}

/// Stores what a plan has found, so that it can be approved with no operator. A consent ends with its stop.
fn note_outages(ledger: &mut Ledger, outages: &Outages) {
    let found = |record: &Record| {
        outages
            .get(&record.applied.key)
            .cloned()
            .unwrap_or_default()
    };
    for record in ledger
        .records
        .chosen_mut(|record| record.outage != found(record))
    {
        record.outage = found(record);
    }
    let is_ahead = |key: InstanceKey| {
        outages.contains_key(&key)
            || ledger.operations.stop_asked(key).is_some()
            || ledger.operations.early_renewal(key).is_some()
    };
    let is_spent =
        |consent: &&Consent| matches!(consent, Consent::Downtime(key) if !is_ahead(*key));
    let spent: Vec<_> = ledger
        .cluster
        .approved
        .iter()
        .filter(is_spent)
        .cloned()
        .collect();
    ledger
        .cluster
        .approved
        .retain(|consent| !spent.contains(consent));
}
