//! Login links, and the sessions of the web page. A session is a bearer token and never a cookie, so a browser
//! does not send it for another site, or to another port of this machine.

use axum::Extension;
use axum::http::HeaderMap;

use crate::access::sessions::is_session;
use crate::api::ACT_AS;
use crate::api::bodies::{Done, LoginCode, LoginLink, Session};
use crate::api::server::callers::bearer;
use crate::api::server::{Answer, Call, Failure, Json};
use crate::clock::{Clock, SystemClock};

/// A code that opens one session as the caller
#[utoipa::path(post, path = "/v1/login-links", responses((status = OK, body = LoginLink)))]
pub async fn invite(call: Extension<Call>, headers: HeaderMap) -> Answer<LoginLink> {
    call.audit().target = "page".into();
    if headers.contains_key(ACT_AS) || bearer(&headers).is_some_and(is_session) {
        return Err(Failure::forbidden(
            "neither a proxy user nor a session of the page can make a login link",
        ));
    }
    let page = call.gate.url.clone().ok_or_else(|| {
        Failure::conflict("this operator serves no page, as it was started with `--no-listen`")
    })?;
    let asker = call.authenticate(bearer(&headers)).await?;
    let pass = call.gate.sessions.invite(asker, SystemClock.now());
    let pass = pass.map_err(Failure::unavailable)?;
    Ok(Json(LoginLink {
        page,
        code: pass.secret,
        expires: pass.expires,
    }))
}

/// Spends a code, and gives a session's token
#[utoipa::path(post, path = "/v1/login", responses((status = OK, body = Session)))]
pub async fn log_in(call: Extension<Call>, Json(login): Json<LoginCode>) -> Answer<Session> {
    call.audit().target = "page".into();
    let (sessions, now) = (&call.gate.sessions, SystemClock.now());
    let asker = sessions
        .redeem(&login.code, now)
        .ok_or_else(|| Failure::unauthorized("this link has been used, or has expired"))?;
    let caller = call.gate.find(asker.identity.clone()).await?;
    call.audit().user = Some(caller.user);
    let pass = sessions.open(asker, now).map_err(Failure::unavailable)?;
    Ok(Json(Session {
        token: pass.secret,
        expires: pass.expires,
    }))
}

/// Ends the caller's session
#[utoipa::path(post, path = "/v1/logout", responses((status = OK, body = Done)))]
pub async fn log_out(call: Extension<Call>, headers: HeaderMap) -> Answer<Done> {
    call.audit().target = "page".into();
    let session = bearer(&headers)
        .filter(|token| is_session(token))
        .ok_or_else(|| Failure::conflict("the caller has no session"))?;
    call.gate.sessions.close(session, SystemClock.now());
    Ok(Json(Done::saying("the session has ended")))
}
