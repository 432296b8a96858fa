//! Bodies. Unlike axum's `Json`, this one is made for curl: it asks for no `Content-Type`, takes no body for an
//! empty object, and ends a reply with a newline.

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::failure::Failure;
use super::listener::ARRIVES_WITHIN;

pub const MEDIA_TYPE: &str = "application/json";
const BODY_BYTES: usize = 4 << 20;

pub struct Json<T>(pub T);

/// A body that declares itself too large is refused unread.
pub async fn read_whole(body: Body) -> Result<Bytes, Failure> {
    let too_large = || {
        let message = format!("the body is larger than {} MiB", BODY_BYTES >> 20);
        Failure::refused(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > BODY_BYTES as u64 {
        return Err(too_large());
    }
    let reading = Limited::new(body, BODY_BYTES).collect();
    match tokio::time::timeout(ARRIVES_WITHIN, reading).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(cause)) => Err(Failure::invalid(cause)),
        Err(_) => Err(Failure::refused(
            StatusCode::REQUEST_TIMEOUT,
            "the body did not arrive in time",
        )),
    }
}

impl<T: DeserializeOwned> FromRequest<()> for Json<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, (): &()) -> Result<Self, Failure> {
        let bytes = read_whole(request.into_body()).await?;
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes })
            .map(Self)
            .map_err(|cause| Failure::invalid(format!("the body is not valid: {cause}")))
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        match serde_json::to_string(&self.0) {
            Ok(text) => ([(CONTENT_TYPE, MEDIA_TYPE)], text + "\n").into_response(),
            Err(cause) => Failure::failed(StatusCode::INTERNAL_SERVER_ERROR, cause).into_response(),
        }
    }
}
