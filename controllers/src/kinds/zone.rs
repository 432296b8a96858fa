//! The Zone controller.

use std::collections::BTreeSet;

use super::{Applied, EventKind, GroupEvent};
use crate::blueprint::Blueprint;
use crate::role::{Kind, ResourceId};

/// `Modified` for each zone with a host whose entry differs from what its instances were given.
pub fn events(wanted: &Blueprint, applied: &Applied<'_>) -> BTreeSet<GroupEvent> {
    let changed = wanted
        .instances
        .iter()
        .filter(|new| applied.get(&new.lineage.replaces.unwrap_or(new.key)).is_some_and(|old| old.host != new.host));
    let zones = changed.map(|new| ResourceId { kind: Kind::Zone, name: new.host.zone.clone() });
    zones.map(|resource| GroupEvent { resource, kind: EventKind::Modified }).collect()
}
