//! Login links, and the sessions of the web page. A session is a bearer token and never a cookie, so a browser
//! does not send it for another site, or to another port of this machine.

use hyper::{HeaderMap, StatusCode};

use super::call::{Answer, Call, Failure, reply};
use super::gate::{Gate, bearer};
use super::listener::Peer;
use crate::access::sessions::{Bearer, Pass, is_session};
use crate::access::tokens;
use crate::api::ACT_AS;
use crate::api::bodies::{Done, LoginCode, LoginLink, Session};
use crate::clock::{Clock, SystemClock};

impl Gate {
    pub(super) async fn invite(&self, peer: Peer, headers: &HeaderMap, call: &mut Call) -> Answer {
        call.audit.target = "page".into();
        if headers.contains_key(ACT_AS) || bearer(headers).is_some_and(is_session) {
            return Err(Failure::forbidden(
                "neither a proxy user nor a session of the page can make a login link",
            ));
        }
        let off = || {
            Failure::conflict("this operator serves no page, as it was started with `--no-listen`")
        };
        let page = self.url.clone().ok_or_else(off)?;
        let asker = self
            .authenticate(peer, bearer(headers), &mut call.audit)
            .await?;
        let Pass { secret, expires } = self
            .sessions
            .invite(asker, SystemClock.now())
            .map_err(Failure::unavailable)?;
        reply(&LoginLink {
            page,
            code: secret,
            expires,
        })
    }

    pub(super) async fn log_in(&self, call: &mut Call) -> Answer {
        call.audit.target = "page".into();
        let (LoginCode { code }, now) = (call.json().await?, SystemClock.now());
        let spent = || {
            Failure::refused(
                StatusCode::UNAUTHORIZED,
                "this link has been used, or has expired",
            )
        };
        let asker = self.sessions.redeem(&code, now).ok_or_else(spent)?;
        call.audit.user = Some(self.find(asker.identity.clone()).await?.user);
        let Pass { secret, expires } = self
            .sessions
            .open(asker, now)
            .map_err(Failure::unavailable)?;
        reply(&Session {
            token: secret,
            expires,
        })
    }

    pub(super) fn log_out(&self, headers: &HeaderMap, call: &mut Call) -> Answer {
        call.audit.target = "page".into();
        let session = bearer(headers).filter(|token| is_session(token));
        self.sessions.close(
            session.ok_or_else(|| Failure::conflict("the caller has no session"))?,
            SystemClock.now(),
        );
        reply(&Done::saying("the session has ended"))
    }

    pub(super) async fn session(&self, session: &str) -> Result<Bearer, Failure> {
        let (now, ended) = (SystemClock.now(), || {
            Failure::refused(StatusCode::UNAUTHORIZED, "the session has ended")
        });
        let bearer = self.sessions.bearer(session, now).ok_or_else(ended)?;
        let Some(id) = bearer.token else {
            return Ok(bearer);
        };
        let is_valid = tokens::is_valid(&*self.store, id, now).await;
        let is_valid = is_valid.map_err(|_| {
            Failure::unavailable("tokens cannot be checked while the store is away")
        })?;
        is_valid.then_some(bearer).ok_or_else(ended)
    }
}
