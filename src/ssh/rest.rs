//! Something that is not tried again for a while, unless a person asks for it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// A failed login earns 5 s of OpenSSH's penalty, which wears off with time and locks an address out from 15 s on.
const REST: Duration = Duration::from_secs(30);

/// How often a person has asked for everything to be tried again.
#[derive(Clone, Debug, Default)]
pub struct Demands(Arc<AtomicU64>);

impl Demands {
    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[derive(Debug)]
struct Outcome<T> {
    value: T,
    at: Instant,
    demands: u64,
}

/// Keeps the outcome of the last try meanwhile.
#[derive(Clone, Debug)]
pub struct Rest<T> {
    demands: Demands,
    last: Arc<Mutex<Option<Outcome<T>>>>,
}

impl<T: Clone> Rest<T> {
    pub fn new(demands: &Demands) -> Self {
        Self {
            demands: demands.clone(),
            last: Arc::default(),
        }
    }

    pub fn begin(&self, value: T) {
        let outcome = Outcome {
            value,
            at: Instant::now(),
            demands: self.demands.0.load(Relaxed),
        };
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = Some(outcome);
    }

    pub fn end(&self) {
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// `None` once it is over.
    pub fn get(&self) -> Option<T> {
        self.get_for_at_least(REST)
    }

    pub fn get_for_at_least(&self, rest: Duration) -> Option<T> {
        let last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let lasts = |last: &&Outcome<T>| {
            last.at.elapsed() < rest.max(REST) && last.demands == self.demands.0.load(Relaxed)
        };
        last.as_ref().filter(lasts).map(|last| last.value.clone())
    }
}
