//! The timer on which clients renew what they know.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use crate::timing::CLIENT_REFRESH;

/// Calls `renew` at every [`CLIENT_REFRESH`], however often `cache` is read, until it is dropped.
pub fn while_in_use<T: Send + Sync + 'static>(cache: &Arc<T>, renew: fn(&T)) {
    let cache = Arc::downgrade(cache);
    thread::spawn(move || {
        let mut began = Instant::now();
        loop {
            thread::sleep(CLIENT_REFRESH.saturating_sub(began.elapsed()));
            began = Instant::now();
            let Some(cache) = cache.upgrade() else { return };
            renew(&cache);
        }
    });
}
