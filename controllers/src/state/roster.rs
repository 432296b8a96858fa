//! The policy's node lists. A host that they bar gets no instance, whatever the manifests say.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::host::Host;
use crate::model::time::Timestamp;

pub const DEFAULT_GRACE: Duration = Duration::from_secs(3600);

/// Each entry is a host's short name, hostname or IP address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// If it is empty, all hosts are included.
    pub include: BTreeSet<String>,
    pub exclude: BTreeSet<String>,
}

/// How long the drains of a barred host take their turns like any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grace {
    pub since: Timestamp,
    pub limit: Duration,
}

impl Roster {
    pub fn bars(&self, host: &Host) -> bool {
        let names = names_of(host);
        !self.exclude.is_disjoint(&names)
            || !self.include.is_empty() && self.include.is_disjoint(&names)
    }
}

pub(crate) fn names_of(host: &Host) -> BTreeSet<String> {
    [host.name.to_string(), host.ip.to_string()]
        .into_iter()
        .chain(host.hostname().map(String::from))
        .collect()
}
