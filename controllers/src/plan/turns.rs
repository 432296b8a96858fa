//! Lets at most one serving instance restart: role by role, the leading master last.

use super::Step;
use crate::block::{Block, Reason};
use crate::role::Role;
use crate::safety::gate::{self, Peers};
use crate::world::World;

/// Orders `restarts`, and blocks all but the one whose turn it is.
pub fn take_turns(world: &World<'_>, mut restarts: Vec<Step>, order: &[Role]) -> Vec<Step> {
    let leader = world.observed.masters().and_then(|masters| masters.leader);
    let active: Vec<_> =
        world.ledger.running_operation().into_iter().flat_map(|operation| operation.active()).collect();
    let is_active = |step: &Step| active.iter().any(|active| active.key == step.key);
    restarts.sort_by_key(|step| (order.iter().position(|role| *role == step.role), Some(step.key) == leader, step.key));

    let mut ahead: Option<String> = None;
    for group in restarts.chunk_by_mut(|a, b| a.role == b.role) {
        let Some(role) = group.first().map(|step| step.role) else { continue };
        let peers = Peers::of(world, role);
        // An instance on its way back may be given a newer revision out of turn.
        let mut chosen = None;
        let mut undecided = None;
        for step in group.iter_mut().filter(|step| !step.is_held()) {
            let Some(instance) = world.ledger.records.get(&step.key).map(|record| &record.applied) else { continue };
            let returning = active.iter().find(|active| active.key != step.key).map(|active| &active.instance);
            let earlier = [chosen.as_ref(), undecided.as_ref(), ahead.as_ref()].into_iter().flatten().next();
            let before = returning.or(earlier.filter(|_| !is_active(step)));
            let verdict = match (gate::ok_to_stop(world, instance, &peers), before) {
                (Err(block), _) if block.is_hold() => Err(block),
                _ if step.work.is_none() => Ok(()),
                (_, Some(other)) => {
                    Err(Block::wait(Reason::AwaitingTurn, format!("waiting for its turn, after {other}")))
                }
                (verdict, None) => verdict,
            };
            match verdict {
                Ok(()) if step.work.is_some() => chosen = Some(step.label()),
                Ok(()) => {}
                Err(block) => step.block(block),
            }
            // Evidence that is a moment late must not let the leader overtake.
            if step
                .blocked
                .as_ref()
                .is_some_and(|block| matches!(block.reason, Reason::Checking | Reason::FetchingImage))
            {
                undecided.get_or_insert_with(|| step.label());
            }
        }
        // A held role keeps the later ones back only in an upgrade, where the order matters.
        let binding =
            group.iter().find(|step| !step.is_held() || step.diff.iter().any(|change| change.key == "(image)"));
        ahead = ahead.or(binding.map(Step::label));
    }
    restarts
}
