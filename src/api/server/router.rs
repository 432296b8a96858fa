//! What every request passes, in order: its rate, who calls, whether they may, the route, and the audit log.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Arc, LazyLock};

use adm_controllers::model::caller::Service;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::http::header::{ETAG, IF_NONE_MATCH};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, RequestPartsExt, Router};
use utoipa::openapi::OpenApi;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};

use super::call::Call;
use super::callers::bearer;
use super::failure::Failure;
use super::gate::Gate;
use super::listener::Peer;
use super::routes::{self, fleet_lock, page};
use super::rule::{Audited, Needs, Route, Rule};
use super::{openapi, origin};
use crate::access::audit::Entry;
use crate::api::Endpoint;

/// The routes of both endpoints, so that each can say where the other's are.
struct Api {
    handlers: Router,
    /// By path.
    rules: BTreeMap<String, Rule>,
    document: Arc<OpenApi>,
}

static API: LazyLock<Api> = LazyLock::new(|| {
    let mut router = OpenApiRouter::with_openapi(openapi::outline());
    let mut rules = BTreeMap::new();
    for Route { mut handler, rule } in routes::all() {
        for (path, item) in &mut handler.1.paths {
            openapi::add_rule(path, item, rule);
            rules.insert(path.clone(), rule);
        }
        if rule.is_polled {
            handler = handler.layer(from_fn(leave_out_known_body));
        }
        router = router.routes(handler);
    }
    let (handlers, document) = router.split_for_parts();
    Api {
        handlers,
        rules,
        document: Arc::new(document),
    }
});

/// Each request must carry its [`Peer`] as an extension.
pub fn behind(gate: &Arc<Gate>) -> Router {
    let mut router = API
        .handlers
        .clone()
        .fallback(async || Failure::not_found("there is no such route; see /v1/openapi.json"))
        .method_not_allowed_fallback(async |method: Method| {
            let message = format!("this route does not take {method}");
            Failure::refused(StatusCode::METHOD_NOT_ALLOWED, message)
        })
        .layer(Extension(API.document.clone()))
        .layer(from_fn_with_state(gate.clone(), admit_and_audit));
    if gate.endpoint == Endpoint::User {
        router = router.merge(page::router());
    }
    router
        .layer(from_fn_with_state(gate.clone(), limit_rate))
        .layer(from_fn(fleet_lock::reword_failure))
}

async fn limit_rate(
    State(gate): State<Arc<Gate>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    gate.count_request(peer)?;
    Ok(next.run(request).await)
}

async fn admit_and_audit(
    State(gate): State<Arc<Gate>>,
    Extension(peer): Extension<Peer>,
    path: Option<MatchedPath>,
    request: Request,
    next: Next,
) -> Response {
    // The route's path, and never the request's own, which may hold a token.
    let path = path.as_ref().map_or("unknown", MatchedPath::as_str);
    let action = path.rsplit('/').find(|part| !part.starts_with('{'));
    let call = Call::new(gate, peer, Entry::new(peer, action.unwrap_or(path)));
    let (mut head, body) = request.into_parts();
    let admitted = match API.rules.get(path) {
        Some(rule) => admit(&call, *rule, &mut head).await,
        // Only the fallback, which refuses, has no rule.
        None => Ok(()),
    };
    let response = match admitted {
        Ok(()) => {
            head.extensions.insert(call.clone());
            explain_rejection(next.run(Request::from_parts(head, body)).await)
        }
        Err(failure) => failure.into_response(),
    };
    call.record(response.extensions().get()).await;
    response
}

/// axum's own extractors refuse in plain text, and that must not pass for a success in the audit log.
fn explain_rejection(response: Response) -> Response {
    let status = response.status();
    let is_failure = status.is_client_error() || status.is_server_error();
    if is_failure && response.extensions().get::<Failure>().is_none() {
        return Failure::refused(status, "the request cannot be read").into_response();
    }
    response
}

/// Adds the caller or the attempt's token to the request, as far as the rule asks for one.
async fn admit(call: &Call, rule: Rule, head: &mut Parts) -> Result<(), Failure> {
    let gate = &call.gate;
    if let Some(endpoint) = rule.endpoint.filter(|it| *it != gate.endpoint) {
        let socket = endpoint.socket_name();
        return Err(Failure::not_found(format!(
            "this route is on the socket {socket}"
        )));
    }
    if !head.method.is_safe() && origin::is_cross_site(&head.headers) {
        return Err(Failure::forbidden(
            "a page of another site may not call the operator",
        ));
    }
    call.audit().is_inert = rule.audited == Audited::AsInert;
    if rule.audited != Audited::IfChange {
        call.count_as_change();
    }
    let mut token = bearer(&head.headers).map(String::from);
    let service = match rule.needs {
        Needs::Nothing => return Ok(()),
        Needs::AttemptToken => {
            let attempt = call.identify_attempt(token.as_deref()).await?;
            head.extensions.insert(attempt);
            return Ok(());
        }
        Needs::LoopbackOrRead
            if gate.trusts_loopback && origin::is_local(call.peer, &head.headers) =>
        {
            return Ok(());
        }
        Needs::LoopbackOrRead => Some(Service::Read),
        Needs::LeaseInPath => {
            token = head.extract().await.ok().map(|Path(token)| token);
            Some(Service::Lease)
        }
        Needs::Service(service) => Some(service),
        Needs::Identity => None,
    };
    let caller = call.identify(token.as_deref(), &head.headers).await?;
    if let Some(service) = service {
        gate.permit(&caller, service)?;
    }
    head.extensions.insert(caller);
    Ok(())
}

async fn leave_out_known_body(request: Request, next: Next) -> Result<Response, Failure> {
    let known = request.headers().get(IF_NONE_MATCH).cloned();
    let response = next.run(request).await;
    if response.status() != StatusCode::OK {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX)
        .await
        .map_err(Failure::unavailable)?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&body);
    let tag = format!("\"{:x}\"", hasher.finish());
    Ok(if known.is_some_and(|known| known == tag) {
        (StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response()
    } else {
        (head, [(ETAG, tag)], body).into_response()
    })
}
