//! `suspend: true`: adm goes on watching those instances, and takes no step on them.

use crate::block::{Block, Reason};
use crate::instance::Instance;
use crate::ledger::Ledger;
use crate::names::InstanceKey;
use crate::role::{Kind, ResourceId};

impl Ledger {
    pub fn suspended(&self) -> impl Iterator<Item = &ResourceId> {
        self.blueprint().into_iter().flat_map(|blueprint| &blueprint.suspended)
    }

    /// Holds what concerns the whole cluster, or a resource that `is_concerned`.
    pub(crate) fn suspension(&self, is_concerned: impl Fn(&ResourceId) -> bool) -> Option<Block> {
        let resource = self.suspended().find(|id| id.kind == Kind::Cluster || is_concerned(id))?;
        let remedy = format!("take `suspend` out of {resource}");
        Some(Block::hold(Reason::Suspended, format!("{resource} is suspended"), remedy))
    }

    /// Both where the instance is and where it is wanted count.
    pub(crate) fn suspension_of(&self, key: InstanceKey) -> Option<Block> {
        self.suspension(|id| {
            let is_member = |instance: &Instance| {
                instance.resource() == *id || id.kind == Kind::Zone && id.name == instance.host.zone
            };
            let applied = self.records.get(&key).map(|record| &record.applied);
            applied.into_iter().chain(self.wanted(key)).any(|instance| is_member(instance))
        })
    }

    /// Holds what cannot be done without touching every instance that `is_needed`.
    pub(crate) fn suspension_among(&self, is_needed: impl Fn(InstanceKey) -> bool) -> Option<Block> {
        self.records.keys().filter(|key| is_needed(**key)).find_map(|key| self.suspension_of(*key))
    }
}
