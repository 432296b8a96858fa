//! When an instance may be left out of the next round.

use std::sync::Arc;

use crate::report::status::InstanceStatus;
use crate::safety::usability;
use crate::state::observed::Attempts;
use crate::state::records::Record;
use crate::state::world::World;

/// For one that has no step and that no operation concerns: whether only news can give it a step or another status.
/// Time must not, and nor must a look that is like the last.
pub fn is_settled(world: &World<'_>, status: &InstanceStatus) -> bool {
    let (ledger, key) = (world.ledger, status.key);
    let (Some(record), Some(wanted)) = (ledger.records.get(&key), ledger.wanted(key)) else {
        return false;
    };
    status.ready
        && status.block.is_none()
        && Arc::ptr_eq(wanted, &record.applied)
        && is_at_rest(record)
        && is_seen_since_step(world, record)
        && !ledger.cluster.is_unsearched(wanted)
        && !ledger.cluster.aftermath.unverified.contains(&key)
        && !usability::is_warming(world, key)
}

fn is_at_rest(record: &Record) -> bool {
    record.fallback.is_none()
        && record.drain.is_none()
        && record.waived.is_none()
        && !record.stopped
        && !record.steered
}

fn is_seen_since_step(world: &World<'_>, record: &Record) -> bool {
    let (observed, instance) = (world.observed, &record.applied);
    let surveyed = observed
        .hosts
        .get(&instance.host.access)
        .map(|seen| seen.at);
    let is_past = |attempts: &Attempts| {
        !attempts.is_running() && attempts.failures == 0 && attempts.finished <= surveyed
    };
    world.is_probed_since_step(instance.key)
        && observed.steps.get(&instance.key).is_none_or(is_past)
}
