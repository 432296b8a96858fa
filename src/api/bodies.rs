//! What requests and replies carry. `schemas.json` describes the same for other programs.

use adm_controllers::model::caller::{Caller, Service};
use adm_controllers::model::diagnostic::Diagnostic;
use adm_controllers::model::names::{QueueName, ResourceName, UserName};
use adm_controllers::model::time::Timestamp;
use adm_controllers::spec::manifest::Files;
use adm_controllers::state::queues::Priority;
use serde::{Deserialize, Serialize};

use crate::access::tokens::{Token, TokenId};
use crate::hosts::LogSource;
use crate::store::Candidate;

/// The body of every reply that is no success.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{error}")]
pub struct Trouble {
    pub error: String,
    /// Names the fault, where a program must tell one from another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// From a standby.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader: Option<Box<Candidate>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Done {
    pub message: String,
    /// The policy's warnings.
    pub diagnostics: Vec<Diagnostic>,
}

impl Done {
    pub fn saying(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            diagnostics: Vec::new(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoginLink {
    /// Without a final slash.
    pub page: String,
    pub code: String,
    pub expires: Timestamp,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoginCode {
    pub code: String,
}

#[derive(Serialize)]
pub struct Session {
    pub token: String,
    pub expires: Timestamp,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InstanceName {
    /// `HOST/NAME`.
    pub instance: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogQuery {
    pub instance: String,
    #[serde(default)]
    pub source: LogSource,
    pub lines: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rights {
    #[serde(flatten)]
    pub caller: Caller,
    pub services: Vec<Service>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifests {
    /// Without any, those in force.
    pub files: Option<Files>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Grace {
    /// 0 is forceful.
    pub timeout_seconds: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    /// Without one, the caller.
    pub user: Option<UserName>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TokenRequest {
    pub user: UserName,
    pub ttl_seconds: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NewToken {
    #[serde(flatten)]
    pub about: Token,
    pub token: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revocation {
    pub id: TokenId,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Enter {
    pub host: String,
    pub queue: Option<QueueName>,
    #[serde(default)]
    pub priority: Priority,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exit {
    pub host: String,
    /// Also ends the entry of someone else.
    #[serde(default)]
    pub force: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub user: ResourceName,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Smoke {
    pub volume: Option<ResourceName>,
}
