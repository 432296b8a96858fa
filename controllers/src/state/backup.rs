//! What is remembered of a backup of the masters.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::image::Version;
use crate::model::names::{ClusterUuid, Digest};
use crate::model::time::Timestamp;

pub const FORMAT: u32 = 1;

/// What lies beside an archive. Its form is stored data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Backup {
    pub format: u32,
    /// The archive, on adm's machine.
    pub file: String,
    pub cluster: ClusterUuid,
    pub taken: Timestamp,
    pub cause: Cause,
    pub revision: u64,
    #[schema(value_type = Option<Vec<u32>>)]
    pub version: Option<Version>,
    pub bytes: u64,
    pub sha256: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = BackupCause)]
pub enum Cause {
    Request,
    Upgrade,
    Schedule,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
