//! One line of the cluster's history.

use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub warning: bool,
    /// `Kind/name`, `HOST/NAME`, a host, or `cluster`.
    pub subject: String,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn new(at: Timestamp, subject: impl ToString, reason: impl ToString, message: impl ToString) -> Self {
        Self {
            at,
            warning: false,
            subject: subject.to_string(),
            reason: reason.to_string(),
            message: message.to_string(),
        }
    }

    pub fn warn_if(self, warning: bool) -> Self {
        Self { warning, ..self }
    }
}
