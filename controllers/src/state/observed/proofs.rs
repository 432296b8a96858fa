//! What came of real requests through the gateways.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Observed;
use crate::model::names::{Fingerprint, InstanceKey, ResourceName, RunId};
use crate::model::role::ResourceId;
use crate::model::time::Timestamp;

/// What one user must be able to do. A change in any of it calls for a new try.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub user: ResourceName,
    pub(crate) keys: [Fingerprint; 2],
    /// The buckets that it must see, with their ids.
    pub lists: BTreeMap<ResourceName, u64>,
    /// Those in which it must write, read and delete an object.
    pub writes: BTreeSet<ResourceName>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Works,
    /// The gateway still has an older copy of the user.
    Stale,
    /// By an older copy of the user, or by a bucket's own policy.
    Denied,
    Failed(String),
}

/// One access, through one run of a gateway.
#[derive(Clone, Debug, PartialEq)]
pub struct Try {
    pub subject: ResourceId,
    pub run: RunId,
    pub access: Access,
}

#[derive(Clone, Debug)]
pub struct Proof {
    pub(crate) of: Try,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
    pub(crate) outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = SmokeResults)]
pub struct Results {
    pub volume: ResourceName,
    pub gateways: Vec<GatewayResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GatewayResult {
    /// `HOST/NAME`.
    pub gateway: String,
    pub milliseconds: u64,
    pub error: Option<String>,
}

impl Observed {
    pub fn note_try(&mut self, gateway: InstanceKey, of: Try, outcome: Outcome, at: Timestamp) {
        let key = (gateway, of.subject.clone());
        let first = self
            .proofs
            .get(&key)
            .filter(|earlier| earlier.of == of)
            .map_or(at, |earlier| earlier.first);
        self.proofs.insert(
            key,
            Proof {
                of,
                first,
                last: at,
                outcome,
            },
        );
    }
}

impl Results {
    pub fn failures(&self) -> Vec<String> {
        self.gateways
            .iter()
            .filter_map(|one| Some(format!("{}: {}", one.gateway, one.error.as_ref()?)))
            .collect()
    }
}
