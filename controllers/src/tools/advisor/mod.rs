//! Advice from host facts: a layout, and config values.

pub mod config;
pub mod layout;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use crate::model::role::Role;
use crate::model::schema;
use crate::state::observed::Facts;

const GIB: u64 = 1 << 30;

/// Of the hosts that have answered.
pub type HostFacts = BTreeMap<Ipv4Addr, Facts>;

/// Down to a multiple of the key's step.
fn stepped(role: Role, key: &str, value: u64) -> u64 {
    let step = schema::key(role, key)
        .and_then(|key| key.step)
        .map_or(1, i64::unsigned_abs);
    value - value % step
}

/// For each of a host's metanodes. CubeFS's guide gives them 80% of the memory; each other server keeps 1 GiB or more.
fn metanode_memory(memory: u64, metanodes: usize, others: usize) -> u64 {
    let for_others = (others as u64 * GIB.max(memory / 32)).min(memory / 4);
    let share = (memory / 5 * 4)
        .min(memory.saturating_sub(GIB))
        .saturating_sub(for_others);
    stepped(Role::MetaNode, "totalMem", share / metanodes.max(1) as u64)
}

/// The `metaNodeReservedMem` that leaves a small metanode room to work; `None` if the default does.
fn metanode_reserve(smallest: u64) -> Option<u64> {
    (smallest < 4 * GIB)
        .then(|| stepped(Role::Master, "metaNodeReservedMem", smallest / 8).max(32 << 20))
}

/// As a person would write it, and exactly.
fn size(bytes: u64) -> String {
    let unit = [(30, "GiB"), (20, "MiB")]
        .into_iter()
        .find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift);
    unit.map_or(bytes.to_string(), |(shift, unit)| {
        format!("{}{unit}", bytes >> shift)
    })
}
