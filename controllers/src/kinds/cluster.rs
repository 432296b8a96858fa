//! The Cluster controller.

use super::{EventKind, GroupEvent};
use crate::model::role::{Kind, ResourceId};
use crate::spec::blueprint::Blueprint;
use crate::state::records::Applied;

/// `Modified` if a setting that only the Cluster gives has changed for an instance.
pub fn event(wanted: &Blueprint, applied: &Applied<'_>) -> Option<GroupEvent> {
    let mut pairs = wanted
        .instances
        .iter()
        .filter_map(|new| Some((*applied.get(&new.key)?, new)));
    let changed = pairs.any(|(old, new)| old.home != new.home || old.open_files != new.open_files);
    let resource = ResourceId {
        kind: Kind::Cluster,
        name: wanted.formation.name.as_str().into(),
    };
    changed.then_some(GroupEvent {
        resource,
        kind: EventKind::Modified,
    })
}
