//! The master that `adm restore` recovers from.

use std::net::Ipv4Addr;

use crate::model::names::InstanceKey;
use crate::model::role::Role;
use crate::report::status::{InstanceStatus, Status};
use crate::state::ledger::Ledger;

/// A master that is wanted and may still have its store: that on `host`, else the first.
pub fn survivor(ledger: &Ledger, status: &Status, host: Option<Ipv4Addr>) -> Option<InstanceKey> {
    let masters = status
        .instances
        .iter()
        .filter(|it| it.role == Role::Master && ledger.wanted(it.key).is_some());
    let is_chosen = |it: &&InstanceStatus| {
        host.map_or(
            ledger.records.contains_key(&it.key) && !it.has_lost_directory,
            |ip| it.key.ip == ip,
        )
    };
    masters.into_iter().find(is_chosen).map(|master| master.key)
}
