//! What is asked of the masters and the gateways about users and volumes. Nothing here needs a running engine.

use std::sync::Arc;

use adm_controllers::model::instance::Instance;
use adm_controllers::model::names::ResourceName;
use adm_controllers::model::role::{Kind, ResourceId};
use adm_controllers::report::gateways::{self, Gateways, Unavailable};
use adm_controllers::safety::smoke::Trial;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::observed::catalog::Catalog;
use adm_controllers::state::observed::proofs::{GatewayResult, Results};
use adm_controllers::state::observed::{Observed, Seen};
use adm_controllers::state::provided;
use bytes::Bytes;
use futures_util::future::{join_all, select_ok};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::Surroundings;
use crate::cubefs::{self, CubeFs, Keys, S3Call};

const QUESTIONS_AT_ONCE: usize = 8;
/// CubeFS stores files of up to 1 MiB in shared extents, which is the shortest way through a metanode and a datanode.
const SMOKE_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Credentials {
    pub user: ResourceName,
    #[serde(flatten)]
    pub keys: Keys,
    pub region: String,
    /// Of the gateways that serve, the best first.
    pub endpoints: Vec<String>,
    /// The other gateways.
    pub unavailable: Vec<Unavailable>,
}

impl Surroundings {
    /// `None` if nothing is declared, or no master has answered.
    pub(super) fn read_catalog(
        &self,
        ledger: &Ledger,
        observed: &Observed,
    ) -> Option<impl Future<Output = Seen<Result<Catalog, String>>> + use<>> {
        let ids = Some(provided::catalog_ids(ledger)).filter(|ids| !ids.is_empty())?;
        let master = ledger
            .records
            .get(&observed.masters()?.via)?
            .applied
            .clone();
        let cubefs = self.cubefs.clone();
        let at = self.clock.now();
        let ask = move |ResourceId { kind, name }| {
            let (master, cubefs) = (master.clone(), cubefs.clone());
            async move {
                let mut one = Catalog::default();
                match kind {
                    Kind::User => one.users.extend([(
                        name.clone(),
                        cubefs.user(&master, &name).await?.map(|(view, _)| view),
                    )]),
                    Kind::Volume => one
                        .volumes
                        .extend([(name.clone(), cubefs.volume(&master, &name).await?)]),
                    _ => {}
                }
                Ok::<_, cubefs::Error>(one)
            }
        };
        let merge = async |mut all: Catalog, one: Catalog| {
            all.users.extend(one.users);
            all.volumes.extend(one.volumes);
            Ok(all)
        };
        let all = stream::iter(ids)
            .map(ask)
            .buffer_unordered(QUESTIONS_AT_ONCE)
            .try_fold(Catalog::default(), merge);
        Some(all.map(move |value| Seen {
            at,
            value: value.map_err(|cause| cause.to_string()),
        }))
    }

    /// From the first master that answers.
    fn keys_of(
        &self,
        ledger: &Ledger,
        user: &ResourceName,
    ) -> impl Future<Output = Result<Keys, String>> + use<> {
        let ask = |master: &Arc<Instance>| {
            let cubefs = self.cubefs.clone();
            let master = master.clone();
            let user = user.clone();
            async move {
                cubefs
                    .user(&master, &user)
                    .await
                    .map_err(|cause| format!("{}: {cause}", master.label()))
            }
            .boxed()
        };
        let masters = ledger.members();
        let (questions, user): (Vec<_>, _) = (masters.map(ask).collect(), user.clone());
        async move {
            let found = if questions.is_empty() {
                None
            } else {
                select_ok(questions).await?.0
            };
            found.map(|(_, keys)| keys).ok_or(format!(
                "the user {user} has not been made yet; `adm status` says why"
            ))
        }
    }

    pub async fn credentials(
        &self,
        ledger: &Ledger,
        user: ResourceName,
    ) -> Result<Credentials, String> {
        if !provided::has_declared_user(ledger, &user) {
            return Err(format!(
                "the manifests have no user `{user}`; `adm get users` lists them"
            ));
        }
        let region = ledger
            .cluster
            .formation
            .as_ref()
            .map(|formation| formation.name.to_string())
            .unwrap_or_default();
        let keys = self.keys_of(ledger, &user).await?;
        // They are asked, since the last status may be from an operator that has long stopped.
        let (
            Gateways {
                candidates,
                mut unavailable,
            },
            mut endpoints,
        ) = (gateways::list(ledger), Vec::new());
        let answers = join_all(candidates.iter().map(|gateway| self.cubefs.loaded(gateway))).await;
        for (gateway, answer) in candidates.iter().zip(answers) {
            match answer {
                Ok(_) => endpoints.push(format!("http://{}", gateway.key.address())),
                Err(cause) => unavailable.push(Unavailable {
                    gateway: gateway.label(),
                    cause: format!("it does not serve: {cause}"),
                }),
            }
        }
        Ok(Credentials {
            user,
            keys,
            region,
            endpoints,
            unavailable,
        })
    }

    pub fn smoke(
        &self,
        ledger: &Ledger,
        trial: Trial,
    ) -> impl Future<Output = Result<Results, String>> + use<> {
        let keys = self.keys_of(ledger, &trial.owner);
        let cubefs = self.cubefs.clone();
        async move {
            let keys = keys.await?;
            let gateways = join_all(
                trial
                    .gateways
                    .iter()
                    .map(|gateway| try_gateway(&*cubefs, gateway, &keys, &trial.volume)),
            )
            .await;
            Ok(Results {
                volume: trial.volume,
                gateways,
            })
        }
    }
}

async fn try_gateway(
    cubefs: &dyn CubeFs,
    gateway: &Instance,
    keys: &Keys,
    volume: &ResourceName,
) -> GatewayResult {
    let began = Instant::now();
    let error = round_trip(cubefs, gateway, keys, volume)
        .await
        .err()
        .map(|(doing, cause)| format!("{doing}: {cause}"));
    GatewayResult {
        gateway: gateway.label(),
        milliseconds: began.elapsed().as_millis() as u64,
        error,
    }
}

/// Writes, reads and deletes an object of its own, so it can overwrite nobody's. The error says what it was doing.
pub(super) async fn round_trip(
    cubefs: &dyn CubeFs,
    gateway: &Instance,
    keys: &Keys,
    volume: &ResourceName,
) -> Result<(), (&'static str, cubefs::Error)> {
    let object = format!("{volume}/.adm-smoke-{}", uuid::Uuid::new_v4());
    let content: Bytes = std::iter::repeat_with(|| fastrand::u8(..))
        .take(SMOKE_BYTES)
        .collect();
    let call = async |doing, call| {
        cubefs
            .s3(gateway, keys, call)
            .await
            .map_err(|cause| (doing, cause))
    };
    let checked = async {
        call("writing", S3Call::Put(object.clone(), content.clone())).await?;
        let read = call("reading", S3Call::Get(object.clone())).await?;
        if read != content {
            let cause = "other bytes were read than were written";
            return Err(("reading", cubefs::Error::Impostor(cause.into())));
        }
        Ok(())
    };
    let checked = checked.await;
    let deleted = call("deleting", S3Call::Delete(object.clone())).await;
    checked.and(deleted).map(drop)
}

/// A signed request needs the gateway to reach the masters. One that forbids this action has still checked the signature.
pub(super) async fn require_s3(
    cubefs: &dyn CubeFs,
    gateway: &Instance,
    master: &Instance,
) -> Result<(), cubefs::Error> {
    let (_, keys) = cubefs
        .user(master, &"root".into())
        .await?
        .ok_or(cubefs::Error::NoKey(
            "the masters have no user root yet".into(),
        ))?;
    match cubefs.s3(gateway, &keys, S3Call::ListBuckets).await {
        Err(cause) if cause.is_s3("AccessDenied") => Ok(()),
        reply => reply.map(drop),
    }
}
