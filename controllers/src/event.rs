//! One line of the cluster's history.

use serde::{Deserialize, Serialize};

use crate::plan::{Action, Step};
use crate::time::Timestamp;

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
    pub fn new(at: Timestamp, subject: impl ToString, reason: impl ToString, message: impl ToString) -> Self {
        Self {
            at,
            warning: false,
            subject: subject.to_string(),
            reason: reason.to_string(),
            message: message.to_string(),
            action: None,
        }
    }

    /// That a step is being taken.
    pub fn of_step(at: Timestamp, step: &Step) -> Self {
        Self { action: Some(step.action), ..Self::new(at, step.label(), format!("{:?}", step.action), &step.cause) }
    }

    /// The operation that it is about.
    pub fn operation(&self) -> Option<u64> {
        self.subject.strip_prefix("operation/")?.parse().ok()
    }

    pub fn warn_if(self, warning: bool) -> Self {
        Self { warning, ..self }
    }
}
