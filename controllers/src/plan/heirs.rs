//! A node hands over the partitions that it leads before it stops, which spares clients the wait for an election.

use super::step::Heirs;
use crate::model::names::PartitionId;
use crate::model::role::Role;
use crate::safety::health;
use crate::safety::replicas::Replicas;
use crate::state::records::Record;
use crate::state::world::World;

/// `None` unless it is a node that the masters know.
pub(super) fn of(world: &World<'_>, replicas: &Replicas<'_>, record: &Record) -> Option<Heirs> {
    let key = record.applied.key;
    let heir = |id: &PartitionId| {
        let others = replicas
            .holders(*id)
            .iter()
            .filter(|other| other.ip != key.ip && replicas.is_up(**other, *id));
        let others: Vec<_> = others.collect();
        // Spread over them, as one of them would otherwise lead everything.
        Some((*id, **others.get(*id as usize % others.len().max(1))?))
    };
    if !key.role.is_node() {
        return None;
    }
    let of = world.listed(key)?.iter().filter_map(heir).collect();
    // The master on its own host may be stopping too.
    let mut masters = world.ledger.records.of_role(Role::Master);
    let elsewhere = masters
        .find(|master| master.applied.key.ip != key.ip && health::serving(world, master).is_ok());
    let via = elsewhere.or(world.ledger.records.get(&world.masters().ok()?.via))?;
    Some(Heirs {
        node: record.node_id?,
        via: via.applied.clone(),
        of,
    })
}
