//! The instances of a status.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::InstanceStatus;
use crate::model::names::InstanceKey;
use crate::state::dirty::Dirty;

/// In order of key. One status shares the settled instances with the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instances(Vec<Arc<InstanceStatus>>);

impl Instances {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &InstanceStatus> + Clone {
        self.0.iter().map(Arc::as_ref)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: InstanceKey) -> Option<&InstanceStatus> {
        Some(&self.0[self.position(key)?])
    }

    pub(crate) fn among(&self, dirty: &Dirty) -> Vec<&InstanceStatus> {
        if dirty.is_all {
            return self.iter().collect();
        }
        dirty.keys.iter().filter_map(|key| self.get(*key)).collect()
    }

    /// With `fresh` in place of the dirty ones. Only a full round sees an instance come or go.
    pub(super) fn renewed(&self, dirty: &Dirty, fresh: Vec<InstanceStatus>) -> Self {
        if dirty.is_all {
            return fresh.into_iter().collect();
        }
        let mut renewed = self.clone();
        for status in fresh {
            if let Some(index) = self.position(status.key) {
                renewed.0[index] = status.into();
            }
        }
        renewed
    }

    fn position(&self, key: InstanceKey) -> Option<usize> {
        self.0.binary_search_by_key(&key, |it| it.key).ok()
    }
}

impl FromIterator<InstanceStatus> for Instances {
    fn from_iter<I: IntoIterator<Item = InstanceStatus>>(instances: I) -> Self {
        Self(instances.into_iter().map(Arc::new).collect())
    }
}
