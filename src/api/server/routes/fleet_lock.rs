//! The FleetLock protocol of reboot managers such as Zincati: a lock is one host's entry.

use std::time::Duration;

use adm_controllers::model::caller::Caller;
use adm_controllers::model::names::QueueName;
use adm_controllers::state::queues::Priority;
use adm_controllers::workflows::maintenance::{Desk, Fault};
use axum::Extension;
use axum::extract::Request;
use axum::http::header::CONTENT_LENGTH;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use utoipa::ToSchema;

use super::maintenance::at_desk;
use crate::api::server::{Answer, Call, Failure, Json};

/// A client that is refused asks again only minutes later, while its host may stand stopped.
const ANSWER_HELD_FOR: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(500);

#[derive(Deserialize, ToSchema)]
pub struct FleetLock {
    #[schema(inline)]
    client_params: Client,
}

#[derive(Serialize, ToSchema)]
pub struct LockDone {}

#[derive(Serialize, ToSchema)]
struct LockError {
    kind: String,
    value: String,
}

#[derive(Clone, Deserialize, ToSchema)]
struct Client {
    id: String,
    group: String,
}

impl FleetLock {
    /// Checks the request, and names its client in the audit log.
    fn into_client(self, call: &Call, headers: &HeaderMap) -> Result<Client, Fault> {
        let client = self.client_params;
        client.check(headers)?;
        call.audit().target = client.id.clone();
        Ok(client)
    }
}

impl Client {
    fn check(&self, headers: &HeaderMap) -> Result<(), Fault> {
        let protocol = headers.get("fleet-lock-protocol");
        let is_of_group = |letter: char| letter.is_ascii_alphanumeric() || ".-".contains(letter);
        let is_group = !self.group.is_empty() && self.group.chars().all(is_of_group);
        let fault = if protocol.is_none_or(|value| value != "true") {
            "the header `fleet-lock-protocol: true` is missing"
        } else if !(1..=256).contains(&self.id.len()) || !is_group {
            "`id` must have 1 to 256 bytes, and `group` only letters, digits, `.` and `-`"
        } else {
            return Ok(());
        };
        Err(Fault::InvalidRequest(fault.into()))
    }

    fn host(&self, desk: &Desk<'_>) -> Result<String, Fault> {
        let ip = desk
            .ledger
            .blueprint()
            .and_then(|blueprint| blueprint.fleet_lock_ids.get(&self.id));
        ip.map(ToString::to_string).ok_or_else(|| {
            Fault::InvalidRequest(format!("no host has the `fleetLockId` {}", self.id))
        })
    }

    /// The group that every client has at first leaves the choice to the placement rules.
    fn queue(&self, desk: &Desk<'_>) -> Option<QueueName> {
        Some(QueueName::parse(&self.group)).filter(|queue| {
            *queue != QueueName::default() && desk.ledger.cluster.queues.is_leaf(queue)
        })
    }
}

/// FleetLock: takes the lock
#[utoipa::path(
    post,
    path = "/fleetlock/{token}/v1/pre-reboot",
    params(("token" = String, Path)),
    responses((status = OK, body = LockDone), (status = "default", body = LockError))
)]
pub async fn pre_reboot(
    call: Extension<Call>,
    caller: Extension<Caller>,
    headers: HeaderMap,
    Json(lock): Json<FleetLock>,
) -> Answer<LockDone> {
    let client = lock.into_client(&call, &headers)?;
    let began = Instant::now();
    loop {
        let (client, caller) = (client.clone(), caller.clone());
        let Json(passage) = at_desk(&call, move |desk| {
            let (host, queue) = (client.host(desk)?, client.queue(desk));
            desk.enter(&host, queue, Priority::Normal, &caller)
        })
        .await?;
        let Some(block) = passage.waits_for else {
            return Ok(Json(LockDone {}));
        };
        if !block.reason.is_motion() || began.elapsed() >= ANSWER_HELD_FOR {
            return Err(Failure::refused(StatusCode::LOCKED, block));
        }
        sleep(POLL).await;
    }
}

/// FleetLock: releases it if it is held
#[utoipa::path(
    post,
    path = "/fleetlock/{token}/v1/steady-state",
    params(("token" = String, Path)),
    responses((status = OK, body = LockDone), (status = "default", body = LockError))
)]
pub async fn steady_state(
    call: Extension<Call>,
    caller: Extension<Caller>,
    headers: HeaderMap,
    Json(lock): Json<FleetLock>,
) -> Answer<LockDone> {
    let client = lock.into_client(&call, &headers)?;
    at_desk(&call, move |desk| {
        desk.exit(&client.host(desk)?, false, &caller)
    })
    .await?;
    Ok(Json(LockDone {}))
}

/// The protocol has its own form for failures, whichever layer they come from.
pub async fn reword_failure(request: Request, next: Next) -> Response {
    let is_lock = request.uri().path().starts_with("/fleetlock/");
    let mut response = next.run(request).await;
    if is_lock && let Some(failure) = response.extensions_mut().remove::<Failure>() {
        let kind = match (failure.trouble.code, failure.status) {
            (Some(code), _) => code.to_string(),
            (None, StatusCode::LOCKED) => "not_granted_yet".into(),
            (None, status) => format!("http_{}", status.as_u16()),
        };
        let value = failure.trouble.error;
        let (mut head, _) = response.into_parts();
        head.headers.remove(CONTENT_LENGTH);
        return (head, Json(LockError { kind, value })).into_response();
    }
    response
}
