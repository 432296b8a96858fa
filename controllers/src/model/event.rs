//! One line of the cluster's history.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::action::Action;
use crate::model::time::Timestamp;

const OPERATION_PREFIX: &str = "operation/";
pub const MANIFESTS: &str = "manifests";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub at: Timestamp,
    pub warning: bool,
    #[schema(value_type = String)]
    pub subject: Subject,
    pub reason: String,
    pub message: String,
    /// Set if the event is the start of a step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// Set if the event tells what came of new manifests. It is not stored.
    #[serde(skip)]
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Subject {
    Operation(u64),
    /// `Kind/name`, `HOST/NAME`, a host, `manifests` or `cluster`.
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted,
    Waiting,
    Ignored,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operation(id) => write!(f, "{OPERATION_PREFIX}{id}"),
            Self::Named(name) => f.write_str(name),
        }
    }
}

impl From<String> for Subject {
    fn from(text: String) -> Self {
        match text.strip_prefix(OPERATION_PREFIX).map(str::parse) {
            Some(Ok(id)) => Self::Operation(id),
            _ => Self::Named(text),
        }
    }
}

impl From<Subject> for String {
    fn from(subject: Subject) -> Self {
        subject.to_string()
    }
}

impl Event {
    pub fn new(
        at: Timestamp,
        subject: impl ToString,
        reason: impl ToString,
        message: impl ToString,
    ) -> Self {
        Self {
            at,
            warning: false,
            subject: Subject::Named(subject.to_string()),
            reason: reason.to_string(),
            message: message.to_string(),
            action: None,
            verdict: None,
        }
    }

    pub fn of_operation(
        at: Timestamp,
        id: u64,
        reason: impl ToString,
        message: impl ToString,
    ) -> Self {
        Self {
            subject: Subject::Operation(id),
            ..Self::new(at, "", reason, message)
        }
    }

    pub fn of_manifests(at: Timestamp, verdict: Verdict, message: impl ToString) -> Self {
        Self {
            verdict: Some(verdict),
            warning: verdict != Verdict::Accepted,
            ..Self::new(at, MANIFESTS, format!("{verdict:?}"), message)
        }
    }

    /// The operation that it is about.
    pub fn operation(&self) -> Option<u64> {
        match self.subject {
            Subject::Operation(id) => Some(id),
            Subject::Named(_) => None,
        }
    }

    pub fn warn_if(self, warning: bool) -> Self {
        Self { warning, ..self }
    }
}
