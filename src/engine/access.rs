//! Tries users and volumes through a gateway, as their applications would.

use std::sync::Arc;

use adm_controllers::model::instance::Instance;
use adm_controllers::state::observed::Seen;
use adm_controllers::state::observed::proofs::{Access, Outcome, Try};
use futures_util::{StreamExt, stream};

use super::{Surroundings, storage};
use crate::cubefs::{CubeFs, Error, S3Call};

const TRIES_AT_ONCE: usize = 4;

impl Surroundings {
    pub(super) fn try_access(
        &self,
        gateway: Arc<Instance>,
        master: Arc<Instance>,
        tries: Vec<Try>,
    ) -> impl Future<Output = Seen<Vec<(Try, Outcome)>>> + use<> {
        let (cubefs, at) = (self.cubefs.clone(), self.clock.now());
        let one = move |wanted: Try| {
            let cubefs = cubefs.clone();
            let gateway = gateway.clone();
            let master = master.clone();
            async move {
                let outcome = match attempt(&*cubefs, &gateway, &master, &wanted.access).await {
                    Ok(outcome) => outcome,
                    Err(cause) if cause.is_s3("AccessDenied") => Outcome::Denied,
                    // A volume that is full is a warning, and no fault.
                    Err(cause) if cause.is_s3("DiskQuotaExceeded") => Outcome::Works,
                    Err(cause) => Outcome::Failed(cause.to_string()),
                };
                (wanted, outcome)
            }
        };
        async move {
            Seen {
                at,
                value: stream::iter(tries)
                    .map(one)
                    .buffer_unordered(TRIES_AT_ONCE)
                    .collect()
                    .await,
            }
        }
    }
}

/// The list of buckets shows whether the gateway knows of a volume yet, and leaves no error in its log if it does not.
async fn attempt(
    cubefs: &dyn CubeFs,
    gateway: &Instance,
    master: &Instance,
    access: &Access,
) -> Result<Outcome, Error> {
    let user = cubefs.user(master, &access.user).await?;
    let (_, keys) =
        user.ok_or_else(|| Error::NoKey(format!("the masters have no user {}", access.user)))?;
    if gateway.allows_s3("ListBuckets") {
        let listing = cubefs.s3(gateway, &keys, S3Call::ListBuckets).await?;
        let listing = String::from_utf8_lossy(&listing);
        if !access
            .lists
            .keys()
            .all(|bucket| listing.contains(&format!("<Name>{bucket}</Name>")))
        {
            return Ok(Outcome::Stale);
        }
    }
    if ["PutObject", "GetObject", "DeleteObject"]
        .into_iter()
        .all(|action| gateway.allows_s3(action))
    {
        for volume in &access.writes {
            storage::round_trip(cubefs, gateway, &keys, volume)
                .await
                .map_err(|(_, cause)| cause)?;
        }
    }
    Ok(Outcome::Works)
}
