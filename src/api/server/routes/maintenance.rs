//! The routes by which programs borrow hosts.

use adm_controllers::model::caller::{Caller, Service};
use adm_controllers::plan::Plan;
use adm_controllers::state::program::{Finish, Registration};
use adm_controllers::workflows::maintenance::{
    self, Allocate, Allocation, AttemptToken, Desk, Fault, Passage, Registered, Report, Submission,
};
use axum::Extension;
use axum::extract::Path;

use crate::access::tokens;
use crate::api::bodies::{Done, Enter, Exit, Issued};
use crate::api::server::{Answer, Call, Failure, Json};
use crate::store;

/// A call that leaves an event has changed something, and is audited.
pub async fn at_desk<T: Send + Sync + 'static>(
    call: &Call,
    work: impl FnOnce(&mut Desk<'_>) -> Result<T, Fault> + Send + 'static,
) -> Answer<T> {
    let engine = call.gate.operator.leading().await?.engine;
    let (result, events) = engine
        .at_desk(|desk| (work(desk), desk.events.clone()))
        .await
        .ok_or_else(Failure::stopping)?;
    if !events.is_empty() {
        call.count_as_change();
    }
    let told = events
        .iter()
        .map(|event| format!("{}: {}", event.subject, event.message));
    call.audit().message = told.collect::<Vec<_>>().join("; ");
    Ok(Json(result?))
}

fn operation_id(call: &Call, text: &str) -> Result<u64, Fault> {
    let id = text
        .parse()
        .map_err(|_| Fault::InvalidRequest("an operation's id is a number".into()))?;
    call.audit().target = format!("operation {id}");
    Ok(id)
}

/// Submits a program's operation
#[utoipa::path(post, path = "/v1/maintenance", responses((status = OK, body = Report)))]
pub async fn submit(
    call: Extension<Call>,
    caller: Extension<Caller>,
    Json(submission): Json<Submission>,
) -> Answer<Report> {
    at_desk(&call, move |desk| desk.submit(submission, &caller)).await
}

/// How it stands, for its owner and those with `lease` or `read`
#[utoipa::path(get, path = "/v1/maintenance/{id}", responses((status = OK, body = Report)))]
pub async fn report(
    call: Extension<Call>,
    caller: Extension<Caller>,
    Path(id): Path<String>,
) -> Answer<Report> {
    let (gate, id) = (&call.gate, operation_id(&call, &id)?);
    if gate.permit(&caller, Service::Lease).is_err() && !gate.is_owner(&caller, id).await {
        gate.permit(&caller, Service::Read)?;
    }
    if gate.operator.leading().await.is_ok() {
        return at_desk(&call, move |desk| desk.report(id, &caller)).await;
    }
    let ledger = store::read_ledger(&*gate.store)
        .await?
        .ok_or_else(|| Failure::conflict("no operator has led yet"))?;
    let turns = Plan::default().turns;
    let report = maintenance::report(&ledger, id, &caller, &Default::default(), &turns)?;
    Ok(Json(report))
}

/// Its attempt's token, for its owner
#[utoipa::path(post, path = "/v1/maintenance/{id}/token", responses((status = OK, body = Issued)))]
pub async fn token(
    call: Extension<Call>,
    caller: Extension<Caller>,
    Path(id): Path<String>,
) -> Answer<Issued> {
    let id = operation_id(&call, &id)?;
    let (stored, token) = tokens::for_attempt(id).map_err(Failure::unavailable)?;
    at_desk(&call, move |desk| desk.issue(stored, &caller)).await?;
    Ok(Json(Issued { token }))
}

/// Asks for one host; repeat it until `done`
#[utoipa::path(post, path = "/v1/hosts/enter", responses((status = OK, body = Passage)))]
pub async fn enter(
    call: Extension<Call>,
    caller: Extension<Caller>,
    Json(enter): Json<Enter>,
) -> Answer<Passage> {
    call.audit().target = enter.host.clone();
    at_desk(&call, move |desk| {
        desk.enter(&enter.host, enter.queue, enter.priority, &caller)
    })
    .await
}

/// Gives it back; `done` once it has caught up
#[utoipa::path(post, path = "/v1/hosts/exit", responses((status = OK, body = Passage)))]
pub async fn exit(
    call: Extension<Call>,
    caller: Extension<Caller>,
    Json(exit): Json<Exit>,
) -> Answer<Passage> {
    call.audit().target = exit.host.clone();
    at_desk(&call, move |desk| {
        desk.exit(&exit.host, exit.force, &caller)
    })
    .await
}

/// Says that the program runs
#[utoipa::path(post, path = "/v1/attempt/register", responses((status = OK, body = Registered)))]
pub async fn register(
    call: Extension<Call>,
    token: Extension<AttemptToken>,
    Json(registration): Json<Registration>,
) -> Answer<Registered> {
    call.count_as_change();
    at_desk(&call, move |desk| desk.register(&token, registration)).await
}

/// The heartbeat: asks, releases and grants
#[utoipa::path(post, path = "/v1/attempt/allocate", responses((status = OK, body = Allocation)))]
pub async fn allocate(
    call: Extension<Call>,
    token: Extension<AttemptToken>,
    Json(request): Json<Allocate>,
) -> Answer<Allocation> {
    at_desk(&call, move |desk| desk.allocate(&token, request)).await
}

/// Ends the operation, and gives all hosts back
#[utoipa::path(post, path = "/v1/attempt/finish", responses((status = OK, body = Done)))]
pub async fn finish(
    call: Extension<Call>,
    token: Extension<AttemptToken>,
    Json(verdict): Json<Finish>,
) -> Answer<Done> {
    at_desk(&call, move |desk| desk.finish(&token, verdict)).await?;
    Ok(Json(Done::saying("the operation has ended")))
}
