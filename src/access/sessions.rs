//! One-time login codes, and the sessions of the web page that they open. They end with the process.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use adm_controllers::model::time::Timestamp;
use anyhow::Result;

use super::Identity;
use super::tokens::{TokenId, hash, random};

const CODE_LASTS: Duration = Duration::from_secs(300);
const SESSION_LASTS: Duration = Duration::from_secs(12 * 3600);
/// Of codes, and of sessions. One more ends the oldest.
const OF_A_USER: usize = 32;
const SESSION_PREFIX: &str = "admui_";

/// Who asked for the login.
#[derive(Clone, Debug)]
pub struct Bearer {
    pub identity: Identity,
    /// The token that they asked with, and that the session does not outlive.
    pub token: Option<TokenId>,
}

pub struct Pass {
    pub secret: String,
    pub expires: Timestamp,
}

struct Issued {
    sha256: String,
    bearer: Bearer,
    expires: Timestamp,
}

/// Oldest first.
#[derive(Default)]
struct Passes(Mutex<VecDeque<Issued>>);

#[derive(Default)]
pub struct Sessions {
    codes: Passes,
    open: Passes,
}

impl Passes {
    fn valid(&self, now: Timestamp) -> MutexGuard<'_, VecDeque<Issued>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|issued| now < issued.expires);
        all
    }

    fn issue(&self, prefix: &str, bearer: Bearer, lasts: Duration, now: Timestamp) -> Result<Pass> {
        let secret = format!("{prefix}{}", hex::encode(random::<32>()?));
        let mut all = self.valid(now);
        let is_theirs = |issued: &Issued| issued.bearer.identity == bearer.identity;
        if all.iter().filter(|issued| is_theirs(issued)).count() >= OF_A_USER {
            all.iter()
                .position(is_theirs)
                .and_then(|oldest| all.remove(oldest));
        }
        let expires = Timestamp(now.0.saturating_add(lasts.as_secs() * 1000));
        all.push_back(Issued {
            sha256: hash(&secret),
            bearer,
            expires,
        });
        Ok(Pass { secret, expires })
    }

    fn take(&self, secret: &str, now: Timestamp) -> Option<Bearer> {
        let (sha256, mut all) = (hash(secret), self.valid(now));
        let place = all.iter().position(|issued| issued.sha256 == sha256)?;
        Some(all.remove(place)?.bearer)
    }
}

pub fn is_session(token: &str) -> bool {
    token.starts_with(SESSION_PREFIX)
}

impl Sessions {
    pub fn invite(&self, bearer: Bearer, now: Timestamp) -> Result<Pass> {
        self.codes.issue("", bearer, CODE_LASTS, now)
    }

    /// `None` if the code is unknown, used or expired.
    pub fn redeem(&self, code: &str, now: Timestamp) -> Option<Bearer> {
        self.codes.take(code, now)
    }

    pub fn open(&self, bearer: Bearer, now: Timestamp) -> Result<Pass> {
        self.open.issue(SESSION_PREFIX, bearer, SESSION_LASTS, now)
    }

    pub fn bearer(&self, session: &str, now: Timestamp) -> Option<Bearer> {
        let sha256 = hash(session);
        self.open
            .valid(now)
            .iter()
            .find(|issued| issued.sha256 == sha256)
            .map(|issued| issued.bearer.clone())
    }

    pub fn close(&self, session: &str, now: Timestamp) {
        self.open.take(session, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp(0);

    fn user(uid: u32) -> Bearer {
        Bearer {
            identity: Identity::Uid(uid),
            token: None,
        }
    }

    #[test]
    fn a_code_works_once_and_is_no_session_and_both_expire() {
        let sessions = Sessions::default();
        let [used, late] = [(); 2].map(|()| sessions.invite(user(7), NOW).unwrap());
        assert!(sessions.bearer(&used.secret, NOW).is_none());
        let session = sessions
            .open(sessions.redeem(&used.secret, NOW).unwrap(), NOW)
            .unwrap();
        assert!(
            sessions.redeem(&used.secret, NOW).is_none()
                && sessions.redeem(&session.secret, NOW).is_none()
        );
        assert!(sessions.redeem(&late.secret, late.expires).is_none());
        assert_eq!(
            sessions
                .bearer(&session.secret, late.expires)
                .unwrap()
                .identity,
            Identity::Uid(7)
        );
        assert!(sessions.bearer(&session.secret, session.expires).is_none());
    }

    #[test]
    fn a_user_who_keeps_logging_in_pushes_out_nobody_else() {
        let sessions = Sessions::default();
        let [other, first] = [1, 2].map(|uid| sessions.open(user(uid), NOW).unwrap());
        (0..OF_A_USER).for_each(|_| drop(sessions.open(user(2), NOW).unwrap()));
        assert!(
            sessions.bearer(&other.secret, NOW).is_some()
                && sessions.bearer(&first.secret, NOW).is_none()
        );
    }
}
