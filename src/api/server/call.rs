//! One request on its way through the gate, and how it can fail.

use std::fmt::Display;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::listener::ARRIVES_WITHIN;
use crate::access::audit::{Entry, Outcome};
use crate::api::bodies::Trouble;
use crate::operator_state::NotLeading;

const BODY_BYTES: usize = 4 << 20;

pub struct Call {
    pub body: Incoming,
    /// Filled in as more becomes known.
    pub audit: Entry,
    pub is_change: bool,
    /// The part of the path that varies.
    pub parameter: String,
}

pub struct Failure {
    pub status: StatusCode,
    pub outcome: Outcome,
    pub trouble: Trouble,
}

/// JSON.
pub type Answer = Result<Vec<u8>, Failure>;

pub fn reply(value: &impl Serialize) -> Answer {
    serde_json::to_vec(value)
        .map_err(|cause| Failure::failed(StatusCode::INTERNAL_SERVER_ERROR, cause))
}

impl Failure {
    pub fn refused(status: StatusCode, cause: impl Display) -> Self {
        Self {
            status,
            outcome: Outcome::Refused,
            trouble: Trouble {
                error: format!("{cause:#}"),
                code: None,
                leader: None,
            },
        }
    }

    fn failed(status: StatusCode, cause: impl Display) -> Self {
        Self {
            outcome: Outcome::Failed,
            ..Self::refused(status, cause)
        }
    }

    pub fn coded(mut self, code: &str) -> Self {
        self.trouble.code = Some(code.into());
        self
    }

    pub fn forbidden(cause: impl Display) -> Self {
        Self::refused(StatusCode::FORBIDDEN, cause)
    }

    /// It is allowed, and cannot be done as things stand.
    pub fn conflict(cause: impl Display) -> Self {
        Self::failed(StatusCode::CONFLICT, cause)
    }

    pub fn unavailable(cause: impl Display) -> Self {
        Self::failed(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    pub fn stopping() -> Self {
        Self::unavailable(
            "the operator stopped before it answered; `adm events` shows whether it took the request",
        )
    }
}

impl From<NotLeading> for Failure {
    fn from(refusal: NotLeading) -> Self {
        let mut failure = Self::refused(StatusCode::SERVICE_UNAVAILABLE, &refusal);
        failure.trouble.leader = refusal.0.map(Box::new);
        failure
    }
}

impl Call {
    pub async fn bytes(&mut self) -> Result<Bytes, Failure> {
        let too_large = || {
            Failure::refused(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than {} MiB", BODY_BYTES >> 20),
            )
        };
        if self.body.size_hint().lower() > BODY_BYTES as u64 {
            return Err(too_large());
        }
        match tokio::time::timeout(
            ARRIVES_WITHIN,
            Limited::new(&mut self.body, BODY_BYTES).collect(),
        )
        .await
        {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(cause)) => Err(Failure::refused(StatusCode::BAD_REQUEST, cause)),
            Err(_) => Err(Failure::refused(
                StatusCode::REQUEST_TIMEOUT,
                "the body did not arrive in time",
            )),
        }
    }

    /// No body is an empty object.
    pub async fn json<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let bytes = self.bytes().await?;
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).map_err(|cause| {
            Failure::refused(
                StatusCode::BAD_REQUEST,
                format!("the body is not valid: {cause}"),
            )
        })
    }
}
