//! A status, with how old it is.

use adm_controllers::status::{Status, evidence_since};
use adm_controllers::time::Timestamp;
use adm_controllers::world::World;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    #[serde(flatten)]
    pub status: Status,
    /// False if this comes from the store because no operator answers.
    pub operator_running: bool,
    pub observed_at: Timestamp,
    pub age_seconds: u64,
    /// When the oldest look at a host or server that the status rests on began.
    pub evidence_since: Option<Timestamp>,
}

impl Snapshot {
    pub fn new(status: Status, world: &World<'_>) -> Self {
        Self {
            status,
            operator_running: true,
            observed_at: world.now,
            age_seconds: 0,
            evidence_since: evidence_since(world),
        }
    }
}
