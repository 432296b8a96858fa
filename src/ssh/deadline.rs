//! Deadlines that do not blame a host for the time that a person takes to type a passphrase.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// Counts each beginning and each end of a pause, so it is odd during one.
static EDGES: AtomicUsize = AtomicUsize::new(0);

/// Lasts until it is dropped. There is at most one at a time.
pub struct Pause(());

impl Pause {
    pub fn begin() -> Self {
        EDGES.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        EDGES.fetch_add(1, Ordering::Relaxed);
    }
}

pub fn is_asking() -> bool {
    EDGES.load(Ordering::Relaxed) % 2 == 1
}

/// `None` once `work` has had a whole `deadline` in which nobody was asked for a passphrase.
pub async fn within<T>(deadline: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    loop {
        let before = EDGES.load(Ordering::Relaxed);
        match tokio::time::timeout(deadline, &mut work).await {
            Ok(outcome) => return Some(outcome),
            Err(_) if is_asking() || EDGES.load(Ordering::Relaxed) != before => {}
            Err(_) => return None,
        }
    }
}
