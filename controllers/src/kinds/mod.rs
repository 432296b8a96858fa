//! One controller a kind. A role's controller knows its ports, directories, derived keys and rules.
//! Each compares what is wanted with what was applied, and says what happened to its groups.

mod cluster;
mod datanode;
pub(crate) mod master;
pub(crate) mod metanode;
mod node;
mod objectnode;
pub mod zone;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::blueprint::{Blueprint, Draft, Formation};
use crate::diagnostic::{Position, Report};
use crate::instance::{Config, Instance, PlaceKind};
use crate::names::InstanceKey;
use crate::role::{ResourceId, Role};

/// The instances that exist on hosts.
pub type Applied<'a> = BTreeMap<InstanceKey, &'a Instance>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    /// Where to report a wrong number of instances; `None` if another mistake hides some.
    pub counted_at: Option<Position>,
}

pub(crate) trait RoleController: Sync {
    fn role(&self) -> Role;

    fn default_listen(&self) -> u16;

    /// The keys of the ports that default to `listen` plus 10, 20 and 30.
    fn following_ports(&self) -> &'static [&'static str];

    /// For each directory that holds state: its key, its default name in the instance's home, and its kind.
    fn stores(&self) -> &'static [(&'static str, &'static str, PlaceKind)];

    /// Adds the role's derived keys and defaults.
    fn derive(&self, draft: &Draft<'_>, formation: &Formation, config: &mut Config);

    fn check(&self, _review: &Review<'_>, _report: &mut Report) {}

    fn events(&self, wanted: &Blueprint, applied: &Applied<'_>) -> BTreeSet<GroupEvent> {
        let event = |instance: &Instance, kind| GroupEvent { resource: instance.resource(), kind };
        let arriving = wanted.instances.iter().filter(|new| new.role() == self.role()).filter_map(|new| match applied
            .get(&new.key)
        {
            None => Some(event(new, EventKind::ScaledOut)),
            Some(old) => (old.hash != new.hash).then(|| event(new, EventKind::Modified)),
        });
        let leaving = applied.values().filter(|old| old.role() == self.role() && wanted.instance(old.key).is_none());
        arriving.chain(leaving.map(|old| event(old, EventKind::ScaledIn))).collect()
    }
}

pub(crate) const ROLE_CONTROLLERS: [&dyn RoleController; 4] =
    [&master::Master, &metanode::MetaNode, &datanode::DataNode, &objectnode::ObjectNode];

pub(crate) fn controller(role: Role) -> &'static dyn RoleController {
    match role {
        Role::Master => &master::Master,
        Role::MetaNode => &metanode::MetaNode,
        Role::DataNode => &datanode::DataNode,
        Role::ObjectNode => &objectnode::ObjectNode,
    }
}

/// What every controller has to say.
pub fn events(wanted: &Blueprint, applied: &Applied<'_>) -> BTreeSet<GroupEvent> {
    let of_roles = ROLE_CONTROLLERS.iter().flat_map(|controller| controller.events(wanted, applied));
    of_roles.chain(cluster::event(wanted, applied)).chain(zone::events(wanted, applied)).collect()
}
