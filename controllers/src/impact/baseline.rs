//! Whom a change in the ledger, or in the masters, concerns.
//!
//! It is found by comparing, and not by asking whoever made the change, so that none can be left out.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::names::ResourceName;
use crate::model::role::Role;
use crate::state::cluster::Cluster;
use crate::state::dirty::Dirty;
use crate::state::observed::ZoneView;
use crate::state::operation::OperationState;
use crate::state::records::{Record, Records};
use crate::state::revision::Revision;
use crate::state::world::World;

/// What was so at the last comparison.
#[derive(Clone, Default)]
pub struct Baseline {
    cluster: Option<Cluster>,
    revision: Option<Arc<Revision>>,
    has_waiting_revision: bool,
    records: Records,
    operations: Vec<(u64, OperationState)>,
    /// `None` while the masters do not answer.
    zones: Option<BTreeMap<ResourceName, ZoneView>>,
}

impl Baseline {
    /// Marks whom the changes since the last call concern, and whom an operation concerns.
    pub fn mark(&mut self, world: &World<'_>, dirty: &mut Dirty) {
        let ledger = world.ledger;
        dirty.is_all |= self.has_cluster_changed(world);
        for (key, old) in self.records.catch_up(&ledger.records) {
            let pair = old.zip(ledger.records.get(&key));
            dirty.is_all |= !pair.is_some_and(|(old, new)| differs_only_in_run(&old, new));
            dirty.keys.insert(key);
        }

        // The masters' notes say which operations wait for a person.
        let operations: Vec<_> = ledger
            .operations
            .iter()
            .map(|it| (it.id, it.state))
            .collect();
        if operations != self.operations || ledger.waiting.is_some() != self.has_waiting_revision {
            self.operations = operations;
            self.has_waiting_revision = ledger.waiting.is_some();
            let masters = ledger.records.of_role(Role::Master);
            dirty.keys.extend(masters.map(|it| it.applied.key));
        }
        dirty.keys.extend(ledger.operations.subjects());
        for (_, host, _) in ledger.operations.loans() {
            dirty
                .keys
                .extend(ledger.records.on_host(host).map(|it| it.applied.key));
        }
        dirty.is_all |=
            ledger.next_formation().is_some() || ledger.operations.restoration().is_some();
    }

    fn has_cluster_changed(&mut self, world: &World<'_>) -> bool {
        let ledger = world.ledger;
        // Whose turn it was last says nothing of any instance.
        if let Some(cluster) = &mut self.cluster {
            cluster.turns.clone_from(&ledger.cluster.turns);
        }
        let zones = world.masters().ok().map(|masters| &masters.zones);
        let is_same = self.cluster.as_ref() == Some(&ledger.cluster)
            && self.revision.as_ref().map(Arc::as_ptr) == ledger.revision.as_ref().map(Arc::as_ptr)
            && self.zones.as_ref() == zones;
        if !is_same {
            self.cluster = Some(ledger.cluster.clone());
            self.revision = ledger.revision.clone();
            self.zones = zones.cloned();
        }
        !is_same
    }
}

/// A server that has only been started again changes nothing for the others.
fn differs_only_in_run(old: &Record, new: &Record) -> bool {
    *new == Record {
        heard_run: new.heard_run.clone(),
        caught_up_run: new.caught_up_run.clone(),
        ..old.clone()
    }
}
