//! What every request passes, in order: its rate, who calls, whether they may, the work, and the audit log.

use std::hash::{DefaultHasher, Hasher};
use std::num::NonZeroU32;
use std::sync::Arc;

use adm_controllers::model::caller::{Caller, Service};
use adm_controllers::tools::access::Denial;
use bytes::Bytes;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{
    ALLOW, AUTHORIZATION, CONTENT_TYPE, ETAG, HeaderValue, IF_NONE_MATCH, RETRY_AFTER,
    WWW_AUTHENTICATE,
};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use super::call::{Answer, Call, Failure, reply};
use super::listener::Peer;
use super::views::SharedAnswers;
use super::{WebhookSecret, origin, page};
use crate::access::audit::{Entry, Outcome};
use crate::access::sessions::{Bearer, Sessions, is_session};
use crate::access::{Identity, tokens};
use crate::api::bodies::Rights;
use crate::api::route::{JSON, LoginRoute, Needs, Route};
use crate::api::{ACT_AS, Endpoint, openapi};
use crate::clock::{Clock, SystemClock};
use crate::operator_state::OperatorState;
use crate::store::Store;

const REQUESTS_A_SECOND: NonZeroU32 = NonZeroU32::new(200).unwrap();
const LOGS_AT_ONCE: usize = 4;
const PEERS_REMEMBERED: usize = 10_000;

pub struct Gate {
    pub endpoint: Endpoint,
    /// The requests that are being answered.
    pub answering: TaskTracker,
    pub(super) operator: Arc<OperatorState>,
    /// To read only.
    pub(super) store: Arc<dyn Store>,
    pub(super) webhook: Option<WebhookSecret>,
    /// Judging manifests can take seconds.
    pub(super) advisor: Semaphore,
    /// Where the user API is on TCP.
    pub(super) url: Option<String>,
    /// Whether someone has asked for the TCP port, so that this machine may read the metrics there without a token.
    trusts_loopback: bool,
    pub(super) sessions: Sessions,
    pub(super) shared: SharedAnswers,
    pub(super) log_readers: Semaphore,
    requests: DefaultKeyedRateLimiter<Peer>,
    excesses: DefaultKeyedRateLimiter<Peer>,
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some(token.trim())
}

/// Never from the request's own path, which may hold a token.
fn action(route: Option<Route>) -> &'static str {
    route
        .and_then(|route| {
            route
                .spec()
                .path
                .rsplit('/')
                .find(|part| !part.starts_with('{'))
        })
        .unwrap_or("unknown")
}

fn passes(limiter: &DefaultKeyedRateLimiter<Peer>, peer: Peer) -> bool {
    if limiter.len() > PEERS_REMEMBERED {
        limiter.retain_recent();
    }
    limiter.check_key(&peer).is_ok()
}

impl Gate {
    pub fn new(
        endpoint: Endpoint,
        operator: Arc<OperatorState>,
        store: Arc<dyn Store>,
        webhook: Option<WebhookSecret>,
        url: Option<String>,
        trusts_loopback: bool,
    ) -> Self {
        let [requests, excesses] = [
            Quota::per_second(REQUESTS_A_SECOND),
            Quota::per_minute(NonZeroU32::MIN),
        ]
        .map(RateLimiter::keyed);
        Self {
            endpoint,
            answering: TaskTracker::new(),
            operator,
            store,
            webhook,
            advisor: Semaphore::new(1),
            url,
            trusts_loopback,
            sessions: Sessions::default(),
            shared: SharedAnswers::default(),
            log_readers: Semaphore::new(LOGS_AT_ONCE),
            requests,
            excesses,
        }
    }

    /// A flood leaves one entry a minute.
    pub fn note_excess(&self, peer: Peer, message: &str) {
        if passes(&self.excesses, peer) {
            let (log, entry) = (
                self.operator.audit.clone(),
                Entry {
                    message: message.into(),
                    ..Entry::new(peer, "flood")
                },
            );
            tokio::spawn(async move { log.record(entry).await });
        }
    }

    pub async fn answer(&self, peer: Peer, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (head, body) = request.into_parts();
        let (route, parameter) = Route::at(head.uri.path()).unzip();
        if !passes(&self.requests, peer) {
            let message = format!("more than {REQUESTS_A_SECOND} requests a second");
            self.note_excess(peer, &message);
            return respond(
                Err(Failure::refused(StatusCode::TOO_MANY_REQUESTS, message)),
                route,
            );
        }
        if let Some(file) = page::serve(&head)
            && self.endpoint == Endpoint::User
        {
            return file;
        }
        let mut call = Call {
            body,
            audit: Entry {
                is_inert: route.is_some_and(Route::is_inert),
                ..Entry::new(peer, action(route))
            },
            is_change: route.is_some_and(|route| route.spec().changes),
            parameter: parameter.unwrap_or_default().into(),
        };
        let answer = self.work(peer, &head, route, &mut call).await;
        let entry = match &answer {
            Ok(_) => Entry {
                result: Outcome::Done,
                ..call.audit
            },
            Err(failure) => Entry {
                result: failure.outcome,
                message: failure.trouble.error.clone(),
                ..call.audit
            },
        };
        if entry.result == Outcome::Refused || entry.user.is_some() && call.is_change {
            self.operator.audit.record(entry).await;
        }
        match answer {
            Ok(body) if route.is_some_and(Route::is_polled) => {
                respond_unless_known(body, route, &head.headers)
            }
            answer => respond(answer, route),
        }
    }

    async fn work(
        &self,
        peer: Peer,
        head: &Parts,
        route: Option<Route>,
        call: &mut Call,
    ) -> Answer {
        let route = self.check_route(head, route)?;
        if head.method != Method::GET && origin::is_cross_site(&head.headers) {
            return Err(Failure::forbidden(
                "a page of another site may not call the operator",
            ));
        }
        let needs = route.spec().needs;
        match route {
            Route::Monitor(route)
                if needs == Needs::Nothing
                    || self.trusts_loopback && origin::is_local(peer, &head.headers) =>
            {
                return self.monitor(route).await;
            }
            Route::Login(LoginRoute::In) => return self.log_in(call).await,
            Route::OpenApi => return reply(&openapi::document()),
            Route::Webhook => return self.webhook(&head.headers, call).await,
            Route::Attempt(route) => return self.attempt(route, &head.headers, call).await,
            _ => {}
        }
        let token = if matches!(route, Route::FleetLock(_)) {
            Some(call.parameter.as_str())
        } else {
            bearer(&head.headers)
        };
        let caller = self
            .identify(peer, token, &head.headers, &mut call.audit)
            .await?;
        match needs {
            Needs::Service(service) => self.permit(&caller, service)?,
            Needs::LoopbackOrRead => self.permit(&caller, Service::Read)?,
            _ => {}
        }
        match route {
            Route::Monitor(route) => self.monitor(route).await,
            Route::View(route) => self.view(route, call).await,
            Route::Login(LoginRoute::Link) => self.invite(peer, &head.headers, call).await,
            Route::Login(LoginRoute::Out) => self.log_out(&head.headers, call),
            Route::Admin(route) => self.administer(route, caller, call).await,
            Route::Lease(route) => self.lease(route, caller, call).await,
            Route::FleetLock(route) => self.fleet_lock(route, &head.headers, caller, call).await,
            _ => self.serve_user(route, caller, call).await,
        }
    }

    fn check_route(&self, head: &Parts, route: Option<Route>) -> Result<Route, Failure> {
        let missing = |message: String| Err(Failure::refused(StatusCode::NOT_FOUND, message));
        match route {
            None => missing(format!(
                "there is no such route; see {}",
                Route::OpenApi.spec().path
            )),
            Some(route) if Endpoint::of(route) != self.endpoint && route != Route::OpenApi => {
                missing(format!(
                    "this route is on the socket {}",
                    Endpoint::of(route).socket_name()
                ))
            }
            Some(route) if route.spec().method != head.method => Err(Failure::refused(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("use {}", route.spec().method),
            )),
            Some(route) => Ok(route),
        }
    }

    async fn identify(
        &self,
        peer: Peer,
        token: Option<&str>,
        headers: &HeaderMap,
        audit: &mut Entry,
    ) -> Result<Caller, Failure> {
        let caller = self
            .find(self.authenticate(peer, token, audit).await?.identity)
            .await?;
        audit.user = Some(caller.user.clone());
        let Some(name) = headers.get(ACT_AS) else {
            return Ok(caller);
        };
        let name = str::from_utf8(name.as_bytes())
            .ok()
            .filter(|name| crate::access::is_user_name(name));
        let name = name.ok_or_else(|| {
            Failure::refused(StatusCode::BAD_REQUEST, format!("`{ACT_AS}` names no user"))
        })?;
        // A stranger must not be able to keep the name service busy.
        if !caller.superuser
            && !self
                .operator
                .warden
                .policy()
                .proxy_users
                .contains_key(&caller.user)
        {
            return Err(Failure::forbidden(Denial::NoProxy {
                proxy: caller.user,
                user: name.into(),
            }));
        }
        let user = self.find(Identity::Name(name.into())).await?;
        self.operator
            .warden
            .policy()
            .permit_proxy(&caller, &user)
            .map_err(Failure::forbidden)?;
        (audit.user, audit.via) = (Some(user.user.clone()), Some(caller.user));
        Ok(user)
    }

    pub(super) async fn authenticate(
        &self,
        peer: Peer,
        token: Option<&str>,
        audit: &mut Entry,
    ) -> Result<Bearer, Failure> {
        match (peer, token) {
            (Peer::Uid(uid), _) => Ok(Bearer {
                identity: Identity::Uid(uid),
                token: None,
            }),
            (Peer::Address(_), Some(session)) if is_session(session) => {
                audit.from = format!("{peer}, page");
                self.session(session).await
            }
            (Peer::Address(_), _) => {
                let token = self.token(token).await?;
                audit.from = format!("{peer}, token {}", token.id);
                Ok(Bearer {
                    identity: Identity::Name(token.user),
                    token: Some(token.id),
                })
            }
        }
    }

    async fn token(&self, text: Option<&str>) -> Result<tokens::Token, Failure> {
        let unknown = |message| Failure::refused(StatusCode::UNAUTHORIZED, message);
        let text = text.ok_or_else(|| {
            unknown(
                "this needs a token from `adm admin token create`, as `Authorization: Bearer …`",
            )
        })?;
        // Why the store is away is not for strangers.
        let token = tokens::verify(&*self.store, text, SystemClock.now()).await;
        token
            .map_err(|_| Failure::unavailable("tokens cannot be checked while the store is away"))?
            .ok_or_else(|| unknown("the token is unknown, revoked or expired"))
    }

    pub(super) async fn find(&self, identity: Identity) -> Result<Caller, Failure> {
        self.operator
            .warden
            .caller(identity)
            .await
            .map_err(Failure::unavailable)
    }

    pub(super) fn permit(&self, caller: &Caller, service: Service) -> Result<(), Failure> {
        self.operator
            .warden
            .policy()
            .permit(caller, service)
            .map_err(Failure::forbidden)
    }

    pub(super) fn rights(&self, caller: Caller) -> Rights {
        let services = Service::ALL
            .into_iter()
            .filter(|service| self.permit(&caller, *service).is_ok())
            .collect();
        Rights { caller, services }
    }
}

/// Leaves the body out if the caller has it already.
fn respond_unless_known(
    body: Vec<u8>,
    route: Option<Route>,
    headers: &HeaderMap,
) -> Response<Full<Bytes>> {
    let mut hasher = DefaultHasher::new();
    hasher.write(&body);
    let tag = HeaderValue::try_from(format!("\"{:x}\"", hasher.finish())).ok();
    let mut response = respond(Ok(body), route);
    if tag.is_some() && headers.get(IF_NONE_MATCH) == tag.as_ref() {
        (*response.status_mut(), *response.body_mut()) =
            (StatusCode::NOT_MODIFIED, Full::default());
    }
    response.headers_mut().extend(tag.map(|tag| (ETAG, tag)));
    response
}

fn respond(answer: Answer, route: Option<Route>) -> Response<Full<Bytes>> {
    let told = |Failure {
                    status, trouble, ..
                }: Failure| match route {
        Some(Route::FleetLock(_)) => {
            json!({ "kind": trouble.code.unwrap_or(format!("http_{}", status.as_u16())), "value": trouble.error })
        }
        _ => json!(trouble),
    };
    let (status, mut body) = answer.map_or_else(
        |failure| (failure.status, told(failure).to_string().into()),
        |body| (StatusCode::OK, body),
    );
    let media_type = route
        .filter(|_| status == StatusCode::OK)
        .map_or(JSON, Route::media_type);
    body.extend((media_type == JSON).then_some(b'\n'));
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        StatusCode::TOO_MANY_REQUESTS => Some((RETRY_AFTER, 1.into())),
        StatusCode::METHOD_NOT_ALLOWED => {
            route.and_then(|route| Some((ALLOW, route.spec().method.as_str().parse().ok()?)))
        }
        _ => None,
    };
    response.headers_mut().extend(
        advice
            .into_iter()
            .chain([(CONTENT_TYPE, HeaderValue::from_static(media_type))]),
    );
    response
}
