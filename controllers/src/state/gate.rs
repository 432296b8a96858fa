//! What is remembered of a restart until the instance is fully back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::names::{PartitionId, RunId};
use crate::model::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    /// The run that is to be stopped.
    pub run: Option<RunId>,
    /// What was already wrong before the restart, and so is not held against it.
    pub(crate) unwell: BTreeSet<PartitionId>,
    pub(crate) missing: BTreeSet<PartitionId>,
    /// Set while it soaks.
    pub back: Option<Return>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Return {
    pub(crate) at: Timestamp,
    pub(crate) run: RunId,
}

impl Gate {
    /// A second try keeps the first baseline: the first try must not excuse its own damage.
    pub(crate) fn inherit(&mut self, first: &Self) {
        (self.unwell, self.missing) = (first.unwell.clone(), first.missing.clone());
    }

    pub(crate) fn excusing<'a>(
        mut self,
        partitions: impl Iterator<Item = &'a PartitionId>,
    ) -> Self {
        self.unwell.extend(partitions);
        self
    }

    pub(crate) fn excuses(&self, partition: PartitionId) -> bool {
        self.unwell.contains(&partition) || self.missing.contains(&partition)
    }
}
