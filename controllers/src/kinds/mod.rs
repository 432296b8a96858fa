//! One controller a kind. A role's controller knows its ports, directories, derived keys and rules.
//! Each compares what is wanted with what was applied, and says what happened to its groups.

mod cluster;
mod datanode;
mod lcnode;
pub(crate) mod master;
pub(crate) mod metanode;
mod mount;
mod node;
mod objectnode;
pub(crate) mod placement;
pub mod provision;
pub mod resolve;
pub(crate) mod spare;
pub(crate) mod user;
pub(crate) mod volume;
pub mod zone;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use utoipa::ToSchema;

use self::resolve::{Draft, Past};
use crate::model::diagnostic::{Position, Report};
use crate::model::formation::Formation;
use crate::model::instance::{Config, Instance, PlaceKind};
use crate::model::names::ResourceName;
use crate::model::role::{ResourceId, Role};
use crate::spec::blueprint::Blueprint;
use crate::state::provided::Provided;
use crate::state::records::Applied;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
pub enum EventKind {
    ScaledOut,
    ScaledIn,
    Modified,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupEvent {
    pub resource: ResourceId,
    pub kind: EventKind,
}

impl fmt::Display for GroupEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.resource, self.kind)
    }
}

/// What a controller's rules are checked against.
pub(crate) struct Review<'a> {
    pub own: Vec<&'a Draft<'a>>,
    pub all: &'a [Draft<'a>],
    pub formation: &'a Formation,
    pub past: &'a Past<'a>,
    /// Where to report a wrong number of instances; `None` if another mistake hides some.
    pub counted_at: Option<Position>,
}

pub(crate) trait RoleController: Sync {
    fn role(&self) -> Role;

    fn default_listen(&self) -> u16;

    /// The keys of the ports that default to `listen` plus 10, 20 and 30.
    fn following_ports(&self) -> &'static [&'static str] {
        &["prof"]
    }

    /// For each directory that holds state: its key, its default name in the instance's home, and its kind.
    fn stores(&self) -> &'static [(&'static str, &'static str, PlaceKind)] {
        &[]
    }

    /// Adds the derived keys and defaults that are particular to the role.
    fn derive(&self, _draft: &Draft<'_>, _formation: &Formation, _config: &mut Config) {}

    fn check(&self, _review: &Review<'_>, _report: &mut Report) {}

    fn events(&self, wanted: &Blueprint, applied: &Applied<'_>) -> BTreeSet<GroupEvent> {
        let event = |instance: &Instance, kind| GroupEvent {
            resource: instance.resource(),
            kind,
        };
        let arriving =
            wanted
                .of_role(self.role())
                .iter()
                .filter_map(|new| match applied.get(&new.key) {
                    None => Some(event(new, EventKind::ScaledOut)),
                    Some(old) => (old.hash != new.hash).then(|| event(new, EventKind::Modified)),
                });
        let leaving = applied
            .values()
            .filter(|old| old.role() == self.role() && wanted.instance(old.key).is_none());
        arriving
            .chain(leaving.map(|old| event(old, EventKind::ScaledIn)))
            .collect()
    }
}

pub(crate) fn controller(role: Role) -> &'static dyn RoleController {
    match role {
        Role::Master => &master::Master,
        Role::MetaNode => &metanode::MetaNode,
        Role::DataNode => &datanode::DataNode,
        Role::ObjectNode => &objectnode::ObjectNode,
        Role::LcNode => &lcnode::LcNode,
        Role::Client => &mount::Client,
    }
}

/// What every controller has to say.
pub fn events(wanted: &Blueprint, applied: &Applied<'_>) -> BTreeSet<GroupEvent> {
    let of_roles = Role::ALL
        .into_iter()
        .flat_map(|role| controller(role).events(wanted, applied));
    of_roles
        .chain(cluster::event(wanted, applied))
        .chain(zone::events(wanted, applied))
        .collect()
}

/// The same, of users and volumes. One that is only left alone has no event.
pub fn storage_events(wanted: &Blueprint, provided: &Provided) -> BTreeSet<GroupEvent> {
    fn compare<W, P>(
        id: fn(&ResourceName) -> ResourceId,
        wanted: &BTreeMap<ResourceName, W>,
        provided: &BTreeMap<ResourceName, P>,
        is_same: fn(&W, &P) -> bool,
    ) -> Vec<GroupEvent> {
        let kind = |name| match (wanted.get(name), provided.get(name)) {
            (Some(wanted), Some(provided)) => {
                (!is_same(wanted, provided)).then_some(EventKind::Modified)
            }
            (Some(_), None) => Some(EventKind::ScaledOut),
            (None, _) => Some(EventKind::ScaledIn),
        };
        wanted
            .keys()
            .chain(provided.keys())
            .filter_map(|name| {
                Some(GroupEvent {
                    resource: id(name),
                    kind: kind(name)?,
                })
            })
            .collect()
    }
    let users = compare(
        ResourceId::user,
        &wanted.storage.users,
        &provided.users,
        PartialEq::eq,
    );
    let volumes = compare(
        ResourceId::volume,
        &wanted.storage.volumes,
        &provided.volumes,
        volume::is_same,
    );
    users.into_iter().chain(volumes).collect()
}
