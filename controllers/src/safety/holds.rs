//! Changes that a cluster with data cannot follow. They are shown, and not acted on.

use crate::block::{Block, Reason};
use crate::blueprint::Formation;
use crate::host::Host;
use crate::instance::Instance;
use crate::ledger::Record;
use crate::names::list;
use crate::role::Role;
use crate::world::World;

const UNDO: &str = "put the manifests back as they were (`adm plan` shows what differs)";

pub fn removal(instance: &Instance) -> Block {
    let message =
        format!("{} has left the manifests, and adm removes nothing from a cluster with data", instance.label());
    Block::hold(Reason::RemovalHeld, message, UNDO)
}

pub fn fixed(change: &str) -> Block {
    Block::hold(Reason::FixedChangeHeld, format!("{change}, which cannot be done once the cluster holds data"), UNDO)
}

pub fn membership(committed: &Formation, wanted: &Formation) -> Option<Block> {
    let [from, to] =
        [committed, wanted].map(|formation| list(formation.members.values().map(|member| member.address())));
    let message =
        format!("the masters would change from {from} to {to}, and adm does not change those of a cluster with data");
    (committed.members != wanted.members).then(|| Block::hold(Reason::MembershipHeld, message, UNDO))
}

/// Whether the way to `host` leads to a machine that has the recorded instance. `None` while unknown.
pub fn is_found_on(world: &World<'_>, record: &Record, host: &Host) -> Option<bool> {
    let (view, home) = (world.observed.view(&host.access)?, &record.applied.home);
    let mark = view.directories.get(home)?.mark.as_ref();
    let marked = mark.is_some_and(|mark| mark.is_for(&world.ledger.mark_header(record), home));
    Some(
        marked
            || view.container_of(&record.id).is_some()
            || (record.initialised.is_empty() && !record.applied.role().is_stateless()),
    )
}

/// Names what keeps `record` from becoming `wanted` by a restart.
pub fn fixed_change(world: &World<'_>, record: &Record, wanted: &Instance) -> Option<String> {
    let (from, to) = (&record.applied.host.access, &wanted.host.access);
    let moved = from != to && is_found_on(world, record, &wanted.host) == Some(false);
    record
        .applied
        .fixed_change_to(wanted)
        .or_else(|| moved.then(|| format!("it would move from {from} to another machine, at {to}")))
}

/// Why a new instance cannot join a cluster with data.
pub fn creation(world: &World<'_>, committed: &Formation, formation: &Formation, wanted: &Instance) -> Option<Block> {
    let records = &world.ledger.records;
    let predecessor =
        wanted.lineage.replaces.and_then(|old| records.get(&old)).filter(|_| !wanted.role().is_stateless());
    let mut neighbours = records.values().filter(|record| record.applied.key.ip == wanted.key.ip);
    if wanted.cluster != committed.name {
        Some(fixed(&format!("the cluster's name would change from {} to {}", committed.name, wanted.cluster)))
    } else if let Some(change) = predecessor.and_then(|old| old.applied.fixed_change_to(wanted)) {
        Some(fixed(&change))
    } else if wanted.role() == Role::Master && !committed.members.values().any(|member| *member == wanted.key) {
        membership(committed, formation)
    } else if neighbours.any(|neighbour| neighbour.applied.host.network != wanted.host.network) {
        Some(fixed("its host's `privateNetwork` would change"))
    } else {
        None
    }
}
