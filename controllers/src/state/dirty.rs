//! The instances that a round must plan for.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::instance::Instance;
use crate::model::names::InstanceKey;
use crate::spec::blueprint::Blueprint;
use crate::state::ledger::Ledger;
use crate::state::records::Record;

/// Any other instance is settled: the last round found it Ready, as it is wanted and with nothing due, and nothing that
/// this rests on has changed since.
#[derive(Clone, Debug, PartialEq)]
pub struct Dirty {
    /// Those that were not settled after the last round, and those of which there is news.
    pub keys: BTreeSet<InstanceKey>,
    /// Nothing of the last round may be carried over.
    pub is_all: bool,
}

impl Dirty {
    pub const ALL: &Self = &Self {
        keys: BTreeSet::new(),
        is_all: true,
    };

    pub fn contains(&self, key: InstanceKey) -> bool {
        self.is_all || self.keys.contains(&key)
    }

    /// In order of key.
    pub fn records<'a>(&self, ledger: &'a Ledger) -> Vec<&'a Record> {
        if self.is_all {
            return ledger.records.values().collect();
        }
        self.keys
            .iter()
            .filter_map(|key| ledger.records.get(key))
            .collect()
    }

    /// In order of key.
    pub fn wanted<'a>(&self, blueprint: &'a Blueprint) -> Vec<&'a Arc<Instance>> {
        if self.is_all {
            return blueprint.instances.iter().collect();
        }
        self.keys
            .iter()
            .filter_map(|key| blueprint.instance(*key))
            .collect()
    }

    /// Those that are wanted, and then those that exist; one that is both comes twice.
    pub fn instances<'a>(&self, ledger: &'a Ledger) -> Vec<&'a Arc<Instance>> {
        let mut instances = ledger
            .blueprint()
            .map(|it| self.wanted(it))
            .unwrap_or_default();
        instances.extend(self.records(ledger).into_iter().map(|it| &it.applied));
        instances
    }
}

impl Default for Dirty {
    fn default() -> Self {
        Self::ALL.clone()
    }
}
