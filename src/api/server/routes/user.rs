//! The routes of the user API.

use std::sync::Arc;

use adm_controllers::model::caller::{Caller, Service};
use adm_controllers::model::event::Event;
use adm_controllers::safety::smoke::trial_in;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::observed::proofs::Results;
use adm_controllers::state::operation::Operation;
use adm_controllers::state::queues::Rejection;
use adm_controllers::state::rescue::Source;
use adm_controllers::workflows::request::{Refusal, Request};
use adm_controllers::workflows::rescue::Rescue;
use axum::Extension;
use serde_json::Value;
use utoipa::openapi::OpenApi;

use crate::api::Listing;
use crate::api::bodies::{Account, Rights, Smoke};
use crate::api::server::{Answer, Call, Failure, Json};
use crate::engine::{Credentials, Synced};
use crate::store::{PastRevision, Snapshot};
use crate::{backups, store};

/// This document
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, body = Object)))]
pub async fn openapi(Extension(document): Extension<Arc<OpenApi>>) -> Json<Arc<OpenApi>> {
    Json(document)
}

/// The caller's groups and services
#[utoipa::path(get, path = "/v1/whoami", responses((status = OK, body = Rights)))]
pub async fn whoami(call: Extension<Call>, Extension(caller): Extension<Caller>) -> Json<Rights> {
    Json(call.gate.rights(caller))
}

/// What `adm status -o json` prints; from a standby, what the leader last stored
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = Snapshot)))]
pub async fn status(call: Extension<Call>) -> Answer<Snapshot> {
    let snapshot = match call.gate.operator.leading().await {
        Ok(leading) => {
            let newest = leading.engine.snapshots.borrow().clone();
            Snapshot::clone(&newest)
        }
        Err(standby) => {
            let stored = store::read_snapshot(&*call.gate.store).await?;
            Snapshot {
                operator_running: standby.0.is_some(),
                leader: standby.0,
                ..stored.unwrap_or_default()
            }
        }
    };
    Ok(Json(snapshot.aged()))
}

/// The events, oldest first
#[utoipa::path(get, path = "/v1/events", responses((status = OK, body = Vec<Event>)))]
pub async fn events(call: Extension<Call>) -> Answer<Vec<Event>> {
    Ok(Json(store::read_events(&*call.gate.store).await?))
}

/// The operations; without `read`, the caller's own
#[utoipa::path(get, path = "/v1/operations", responses((status = OK, body = Vec<Operation>)))]
pub async fn operations(
    call: Extension<Call>,
    caller: Extension<Caller>,
) -> Answer<Vec<Operation>> {
    let sees_all = call.gate.permit(&caller, Service::Read).is_ok();
    let ledger = store::read_ledger(&*call.gate.store).await?;
    let all = ledger.iter().flat_map(|ledger| ledger.operations.iter());
    let seen = all.filter(|operation| sees_all || operation.is_owned_by(&caller));
    Ok(Json(seen.cloned().collect()))
}

/// The instances, with their config
#[utoipa::path(get, path = "/v1/instances", responses((status = OK, body = Vec<Object>)))]
pub async fn instances(call: Extension<Call>) -> Answer<Value> {
    Ok(Json(Listing::Instances.read(&*call.gate.store).await?))
}

/// The revisions that are kept
#[utoipa::path(get, path = "/v1/revisions", responses((status = OK, body = Vec<PastRevision>)))]
pub async fn revisions(call: Extension<Call>) -> Answer<Vec<PastRevision>> {
    Ok(Json(store::read_revisions(&*call.gate.store).await?))
}

/// What the operator remembers, in the format of the store, which only adm should read
#[utoipa::path(get, path = "/v1/ledger", responses((status = OK, body = Option<Object>)))]
pub async fn ledger(call: Extension<Call>) -> Answer<Option<Ledger>> {
    Ok(Json(store::read_ledger(&*call.gate.store).await?))
}

/// With `approve`: approves, overrides or purges. With `submit`: restarts, or steers an operation
#[utoipa::path(post, path = "/v1/requests", responses((status = OK, body = Event)))]
pub async fn request(
    call: Extension<Call>,
    caller: Extension<Caller>,
    Json(request): Json<Request>,
) -> Answer<Event> {
    call.audit().action = request.verb().into();
    call.audit().target = request.target();
    if !matches!(request, Request::Kill(id) if call.gate.is_owner(&caller, id).await) {
        call.gate.permit(&caller, request.service())?;
    }
    // The caller may have checked the file on another machine.
    if let Request::Rescue(Rescue::Restore(source)) = &request
        && let Source::Backup(backup) = &**source
    {
        backups::open_checked(backup)
            .await
            .map_err(Failure::conflict)?;
    }
    grant(&call, &caller, request).await.map(Json)
}

pub async fn grant(call: &Call, caller: &Caller, request: Request) -> Result<Event, Failure> {
    let engine = call.gate.operator.leading().await?.engine;
    let verdict = engine.request(request, caller.clone()).await;
    let event = verdict
        .ok_or_else(Failure::stopping)?
        .map_err(|refusal| match refusal {
            Refusal::NotTheirs { .. }
            | Refusal::HostsAway(_)
            | Refusal::Queue(Rejection::NotAllowed(..)) => Failure::forbidden(refusal),
            _ => Failure::conflict(refusal),
        })?;
    call.audit().message = format!("{}: {}", event.subject, event.message);
    Ok(event)
}

/// Reads the source again, and retries what failed
#[utoipa::path(post, path = "/v1/sync", responses((status = OK, body = Synced)))]
pub async fn sync(call: Extension<Call>) -> Answer<Synced> {
    let leading = call.gate.operator.leading().await?;
    let synced = leading.sync().await.ok_or_else(Failure::stopping)?;
    call.audit().message = format!("revision {} is in force", synced.revision);
    Ok(Json(synced))
}

/// A declared user's keys
#[utoipa::path(post, path = "/v1/credentials", responses((status = OK, body = Credentials)))]
pub async fn credentials(
    call: Extension<Call>,
    Json(account): Json<Account>,
) -> Answer<Credentials> {
    call.audit().target = format!("User/{}", account.user);
    let engine = call.gate.operator.leading().await?.engine;
    let found = engine
        .errand(|outside, ledger| async move { outside.credentials(&ledger, account.user).await })
        .await
        .ok_or_else(Failure::stopping)?;
    found.map(Json).map_err(Failure::conflict)
}

/// Writes, reads and deletes an object through each gateway
#[utoipa::path(post, path = "/v1/smoke", responses((status = OK, body = Results)))]
pub async fn smoke(call: Extension<Call>, Json(smoke): Json<Smoke>) -> Answer<Results> {
    let engine = call.gate.operator.leading().await?.engine;
    let results = engine
        .errand(|outside, ledger| async move {
            let trial = trial_in(&ledger, smoke.volume.as_ref())?;
            outside.smoke(&ledger, trial).await
        })
        .await
        .ok_or_else(Failure::stopping)?;
    results.map(Json).map_err(Failure::conflict)
}
