//! The routes of the admin endpoint.

use std::time::Duration;

use adm_controllers::model::caller::Caller;
use adm_controllers::model::names::UserName;
use adm_controllers::model::time::Timestamp;
use adm_controllers::tools::access::{AccessPolicy, Section};
use adm_controllers::workflows::request::Request;
use axum::Extension;

use super::user;
use crate::access::audit::Query as AuditQuery;
use crate::access::tokens::{self, Token};
use crate::access::{self, Identity};
use crate::api::bodies::{
    Audit, Done, Grace, NewToken, Revocation, Rights, TokenRequest, Tokens, User,
};
use crate::api::server::{Answer, Call, Failure, Json};
use crate::clock::{Clock, SystemClock};
use crate::engine::Synced;
use crate::operator_state::HaState;

/// Reads the source again, and retries what failed
#[utoipa::path(post, path = "/v1/admin/sync", responses((status = OK, body = Synced)))]
pub async fn sync(call: Extension<Call>) -> Answer<Synced> {
    user::sync(call).await
}

/// Loads the policy's `admins`
#[utoipa::path(post, path = "/v1/admin/refresh-admin-acl", responses((status = OK, body = Done)))]
pub async fn refresh_admins(call: Extension<Call>) -> Answer<Done> {
    refresh(&call, Section::Admins, "the admin ACL is loaded").await
}

/// Loads the policy's `services`
#[utoipa::path(post, path = "/v1/admin/refresh-service-acl", responses((status = OK, body = Done)))]
pub async fn refresh_services(call: Extension<Call>) -> Answer<Done> {
    refresh(&call, Section::Services, "the services' ACLs are loaded").await
}

/// Loads the policy's `proxyUsers`
#[utoipa::path(post, path = "/v1/admin/refresh-proxy-users", responses((status = OK, body = Done)))]
pub async fn refresh_proxy_users(call: Extension<Call>) -> Answer<Done> {
    refresh(&call, Section::ProxyUsers, "the proxy users are loaded").await
}

/// Loads the policy's `groups`, and forgets the system's
#[utoipa::path(post, path = "/v1/admin/refresh-groups", responses((status = OK, body = Done)))]
pub async fn refresh_groups(call: Extension<Call>) -> Answer<Done> {
    refresh(&call, Section::Groups, "users' groups are looked up afresh").await
}

async fn refresh(call: &Call, section: Section, message: &str) -> Answer<Done> {
    call.audit().target = "policy".into();
    let operator = &call.gate.operator;
    operator.leading().await?;
    let diagnostics = operator.warden.refresh(section).await;
    call.audit().message = message.into();
    Ok(Json(Done {
        message: message.into(),
        diagnostics: diagnostics.map_err(kept_as_it_was)?,
    }))
}

fn kept_as_it_was(cause: anyhow::Error) -> Failure {
    Failure::conflict(cause.context("the policy stays as it was"))
}

/// Loads the policy's `nodes`
#[utoipa::path(post, path = "/v1/admin/refresh-nodes", responses((status = OK, body = Done)))]
pub async fn refresh_nodes(
    call: Extension<Call>,
    caller: Extension<Caller>,
    Json(grace): Json<Grace>,
) -> Answer<Done> {
    call.audit().target = match grace.timeout_seconds {
        Some(limit) => format!("nodes, with {limit} s of grace"),
        None => "nodes".into(),
    };
    load(&call, &caller, |policy| Request::RefreshNodes {
        roster: policy.nodes,
        grace: grace.timeout_seconds.map(Duration::from_secs),
    })
    .await
}

/// Loads the policy's `scheduling`
#[utoipa::path(post, path = "/v1/admin/refresh-queues", responses((status = OK, body = Done)))]
pub async fn refresh_queues(call: Extension<Call>, caller: Extension<Caller>) -> Answer<Done> {
    call.audit().target = "queues".into();
    let queues = |policy: AccessPolicy| Request::RefreshQueues(policy.queues.into());
    load(&call, &caller, queues).await
}

/// For the parts of the policy that the ledger keeps.
async fn load(
    call: &Call,
    caller: &Caller,
    part: impl FnOnce(AccessPolicy) -> Request,
) -> Answer<Done> {
    let operator = &call.gate.operator;
    operator.leading().await?;
    let (policy, diagnostics) = operator.warden.read().await.map_err(kept_as_it_was)?;
    let event = user::grant(call, caller, part(policy)).await?;
    Ok(Json(Done {
        message: event.message,
        diagnostics,
    }))
}

/// A user's groups and services
#[utoipa::path(post, path = "/v1/admin/get-groups", responses((status = OK, body = Rights)))]
pub async fn groups(
    call: Extension<Call>,
    Extension(caller): Extension<Caller>,
    Json(asked): Json<User>,
) -> Answer<Rights> {
    let user = match asked.user {
        Some(name) => look_up(&call, name).await?,
        None => caller,
    };
    Ok(Json(call.gate.rights(user)))
}

async fn look_up(call: &Call, user: UserName) -> Result<Caller, Failure> {
    let name = user.as_str();
    if !access::is_user_name(name) {
        return Err(Failure::invalid(format!("{name:?} is no user's name")));
    }
    call.gate.find(Identity::Name(user)).await
}

/// Whether this operator leads
#[utoipa::path(get, path = "/v1/admin/ha-state", responses((status = OK, body = HaState)))]
pub async fn ha_state(call: Extension<Call>) -> Json<HaState> {
    Json(call.gate.operator.ha_state().await)
}

/// Takes over from the leader
#[utoipa::path(
    post,
    path = "/v1/admin/transition-to-active",
    responses((status = OK, body = HaState))
)]
pub async fn become_active(call: Extension<Call>) -> Answer<HaState> {
    call.audit().target = "operator".into();
    let state = call.gate.operator.become_active().await;
    state.map(Json).map_err(Failure::conflict)
}

/// Lets another operator lead
#[utoipa::path(
    post,
    path = "/v1/admin/transition-to-standby",
    responses((status = OK, body = HaState))
)]
pub async fn become_standby(call: Extension<Call>) -> Answer<HaState> {
    call.audit().target = "operator".into();
    let state = call.gate.operator.become_standby().await;
    state.map(Json).map_err(Failure::conflict)
}

/// The tokens, without their secrets
#[utoipa::path(get, path = "/v1/admin/tokens", responses((status = OK, body = Tokens)))]
pub async fn list_tokens(call: Extension<Call>) -> Answer<Tokens> {
    let tokens = tokens::list(&*call.gate.store)
        .await
        .map_err(Failure::unavailable)?;
    Ok(Json(Tokens { tokens }))
}

/// Makes a token
#[utoipa::path(post, path = "/v1/admin/create-token", responses((status = OK, body = NewToken)))]
pub async fn create_token(
    call: Extension<Call>,
    Extension(caller): Extension<Caller>,
    Json(request): Json<TokenRequest>,
) -> Answer<NewToken> {
    call.audit().target = format!("user {}", request.user);
    let user = look_up(&call, request.user).await?;
    if user.superuser && !caller.superuser {
        let message = format!("only a superuser may make a token for {}", user.user);
        return Err(Failure::forbidden(message));
    }
    let term = call.gate.operator.leading().await?.term;
    let now = SystemClock.now();
    let expires = request
        .ttl_seconds
        .map(|ttl| Timestamp(now.0.saturating_add(u64::from(ttl) * 1000)));
    let (about, token) = tokens::create(&*term, user.user, caller.user, now, expires)
        .await
        .map_err(Failure::unavailable)?;
    call.audit().message = format!("token {}", about.id);
    Ok(Json(NewToken { about, token }))
}

/// Ends a token
#[utoipa::path(post, path = "/v1/admin/revoke-token", responses((status = OK, body = Token)))]
pub async fn revoke_token(call: Extension<Call>, Json(token): Json<Revocation>) -> Answer<Token> {
    call.audit().target = format!("token {}", token.id);
    let term = call.gate.operator.leading().await?.term;
    let revoked = tokens::revoke(&*term, token.id).await;
    revoked.map(Json).map_err(Failure::conflict)
}

/// This operator's audit log
#[utoipa::path(post, path = "/v1/admin/audit", responses((status = OK, body = Audit)))]
pub async fn audit(call: Extension<Call>, Json(query): Json<AuditQuery>) -> Answer<Audit> {
    let log = call.gate.operator.audit.clone();
    let entries = tokio::task::spawn_blocking(move || log.read(&query))
        .await
        .map_err(Failure::unavailable)?
        .map_err(Failure::unavailable)?;
    Ok(Json(Audit { entries }))
}

/// Stops the operator once its steps have ended
#[utoipa::path(post, path = "/v1/admin/shutdown", responses((status = OK, body = Done)))]
pub async fn shut_down(call: Extension<Call>) -> Json<Done> {
    call.audit().target = "operator".into();
    call.gate.operator.stop.cancel();
    Json(Done::saying("the operator stops once its steps have ended"))
}
