//! How a request fails: what its caller is told, and what the audit log says of it.

use std::fmt::Display;

use adm_controllers::workflows::maintenance::{Fault, FaultCode};
use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{AppendHeaders, IntoResponse, Response};

use super::json::Json;
use crate::access::audit::Outcome;
use crate::api::bodies::Trouble;
use crate::operator_state::NotLeading;

pub type Answer<T> = Result<Json<T>, Failure>;

/// Its response carries it as an extension, for the layers around a route.
#[derive(Clone)]
pub struct Failure {
    pub status: StatusCode,
    pub outcome: Outcome,
    pub trouble: Trouble,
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

    pub fn failed(status: StatusCode, cause: impl Display) -> Self {
        Self {
            outcome: Outcome::Failed,
            ..Self::refused(status, cause)
        }
    }

    pub fn invalid(cause: impl Display) -> Self {
        Self::refused(StatusCode::BAD_REQUEST, cause)
    }

    pub fn unauthorized(cause: impl Display) -> Self {
        Self::refused(StatusCode::UNAUTHORIZED, cause)
    }

    pub fn forbidden(cause: impl Display) -> Self {
        Self::refused(StatusCode::FORBIDDEN, cause)
    }

    pub fn not_found(cause: impl Display) -> Self {
        Self::refused(StatusCode::NOT_FOUND, cause)
    }

    pub fn busy(cause: impl Display) -> Self {
        Self::refused(StatusCode::TOO_MANY_REQUESTS, cause)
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

impl From<crate::store::Error> for Failure {
    fn from(cause: crate::store::Error) -> Self {
        Self::unavailable(cause)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let mut failure = match fault.code() {
            FaultCode::Forbidden => Self::forbidden(&fault),
            FaultCode::AttemptNotFound => Self::unauthorized(&fault),
            FaultCode::InvalidRequest => Self::invalid(&fault),
            _ => Self::refused(StatusCode::CONFLICT, &fault),
        };
        failure.trouble.code = Some(fault.code());
        failure
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        let mut response =
            (self.status, AppendHeaders(advice), Json(&self.trouble)).into_response();
        response.extensions_mut().insert(self);
        response
    }
}
