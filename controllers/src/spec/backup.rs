//! When and where the masters are backed up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The Cluster's `backup`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// On adm's machine. Without one, `backups` in the state directory.
    pub directory: Option<String>,
    pub every: Option<Duration>,
    pub keep: usize,
    pub before_upgrade: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            directory: None,
            every: Some(Duration::from_secs(6 * 3600)),
            keep: 28,
            before_upgrade: true,
        }
    }
}
