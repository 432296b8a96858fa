//! One line of the cluster's history.

use serde::{Deserialize, Serialize};

use crate::model::action::Action;
use crate::model::time::Timestamp;

const OPERATION_PREFIX: &str = "operation/";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub warning: bool,
    /// `Kind/name`, `HOST/NAME`, a host, or `cluster`.
    pub subject: String,
    pub reason: String,
    pub message: String,
    /// Set if the event is the start of a step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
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
            subject: subject.to_string(),
            reason: reason.to_string(),
            message: message.to_string(),
            action: None,
        }
    }

    pub fn of_operation(
        at: Timestamp,
        id: u64,
        reason: impl ToString,
        message: impl ToString,
    ) -> Self {
        Self::new(at, format!("{OPERATION_PREFIX}{id}"), reason, message)
    }

    /// The operation that it is about.
    pub fn operation(&self) -> Option<u64> {
        self.subject.strip_prefix(OPERATION_PREFIX)?.parse().ok()
    }

    pub fn warn_if(self, warning: bool) -> Self {
        Self { warning, ..self }
    }
}
