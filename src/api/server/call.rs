//! What the gate hands to a route: who calls, and the entry for the audit log.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::failure::Failure;
use super::gate::Gate;
use super::listener::Peer;
use crate::access::audit::{Entry, Outcome};

#[derive(Clone)]
pub struct Call {
    pub gate: Arc<Gate>,
    pub peer: Peer,
    entry: Arc<Mutex<Entry>>,
    is_change: Arc<AtomicBool>,
}

impl Call {
    pub fn new(gate: Arc<Gate>, peer: Peer, entry: Entry) -> Self {
        Self {
            gate,
            peer,
            entry: Arc::new(Mutex::new(entry)),
            is_change: Arc::default(),
        }
    }

    /// Its entry, which is filled in as more becomes known.
    pub fn audit(&self) -> MutexGuard<'_, Entry> {
        self.entry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count_as_change(&self) {
        self.is_change.store(true, Ordering::Relaxed);
    }

    /// Every refusal is recorded, and every change that a known caller has made or tried.
    pub async fn record(&self, failure: Option<&Failure>) {
        let mut entry = self.audit().clone();
        entry.result = Outcome::Done;
        if let Some(failure) = failure {
            entry.result = failure.outcome;
            entry.message = failure.trouble.error.clone();
        }
        let is_change = entry.user.is_some() && self.is_change.load(Ordering::Relaxed);
        if is_change || entry.result == Outcome::Refused {
            self.gate.operator.audit.record(entry).await;
        }
    }
}
