//! Calls from GitHub and GitLab. Their bodies are not read, so the most that one can cause is a fetch.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, Mac};
use hyper::{HeaderMap, StatusCode};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::call::{Answer, Call, Failure, reply};
use super::gate::Gate;
use crate::api::bodies::Done;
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

impl Gate {
    /// Answers before the fetch has ended, since senders wait only some seconds.
    pub(super) async fn webhook(&self, headers: &HeaderMap, call: &mut Call) -> Answer {
        let off = || {
            Failure::refused(
                StatusCode::NOT_FOUND,
                "this operator has no `--webhook-secret-file`",
            )
        };
        if !self
            .webhook
            .as_ref()
            .ok_or_else(off)?
            .vouches_for(headers, &call.bytes().await?)
        {
            return Err(Failure::forbidden(
                "the call is not signed with the webhook's secret",
            ));
        }
        call.audit.user = Some("#webhook".into());
        self.operator.leading().await?.sync_soon();
        reply(&Done::saying("the source is being read"))
    }
}
