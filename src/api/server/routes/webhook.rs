//! Calls from GitHub and GitLab. Their bodies are not read, so the most that one can cause is a fetch.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use axum::Extension;
use axum::body::Body;
use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::api::bodies::Done;
use crate::api::server::{Answer, Call, Failure, Json, json};
use crate::files;

pub struct WebhookSecret(String);

fn signs(signature: &[u8], key: &[u8], parts: &[&[u8]]) -> bool {
    let signer = Hmac::<Sha256>::new_from_slice(key);
    signer.is_ok_and(|signer| {
        parts
            .iter()
            .fold(signer, Mac::chain_update)
            .verify_slice(signature)
            .is_ok()
    })
}

impl WebhookSecret {
    pub fn read(path: &Path) -> Result<Self> {
        let text = files::read_small(path)
            .map_err(|cause| anyhow!("cannot read {}: {cause}", path.display()))?;
        ensure!(!text.trim().is_empty(), "{} is empty", path.display());
        Ok(Self(text.trim().into()))
    }

    fn vouches_for(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let github = || {
            let signature =
                hex::decode(header("x-hub-signature-256")?.strip_prefix("sha256=")?).ok()?;
            Some(signs(&signature, self.0.as_bytes(), &[body]))
        };
        let gitlab_token = || {
            Some(
                headers
                    .get("x-gitlab-token")?
                    .as_bytes()
                    .ct_eq(self.0.as_bytes())
                    .into(),
            )
        };
        let gitlab_signature = || {
            let key = BASE64_STANDARD
                .decode(self.0.strip_prefix("whsec_")?)
                .ok()?;
            let head = format!(
                "{}.{}.",
                header("webhook-id")?,
                header("webhook-timestamp")?
            );
            let mut signatures = header("webhook-signature")?
                .split(' ')
                .filter_map(|one| one.strip_prefix("v1,"));
            let is_right = |signature: Vec<u8>| signs(&signature, &key, &[head.as_bytes(), body]);
            Some(signatures.any(|signature| BASE64_STANDARD.decode(signature).is_ok_and(is_right)))
        };
        [github(), gitlab_token(), gitlab_signature()].contains(&Some(true))
    }
}

/// Begins a fetch at once, if GitHub or GitLab has signed the call
#[utoipa::path(post, path = "/v1/webhook", responses((status = OK, body = Done)))]
pub async fn notify(call: Extension<Call>, headers: HeaderMap, body: Body) -> Answer<Done> {
    let Some(secret) = &call.gate.webhook else {
        return Err(Failure::not_found(
            "this operator has no `--webhook-secret-file`",
        ));
    };
    if !secret.vouches_for(&headers, &json::read_whole(body).await?) {
        return Err(Failure::forbidden(
            "the call is not signed with the webhook's secret",
        ));
    }
    call.audit().user = Some("#webhook".into());
    // Senders wait only some seconds.
    call.gate.operator.leading().await?.sync_soon();
    Ok(Json(Done::saying("the source is being read")))
}
