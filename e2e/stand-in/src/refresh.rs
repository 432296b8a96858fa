//! The timer on which clients renew what they know.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::config::Config;
use crate::timing::CLIENT_REFRESH;

static PERIOD: OnceLock<Duration> = OnceLock::new();

/// Takes `standInRefreshSeconds`, which is no key of CubeFS's, in place of [`CLIENT_REFRESH`].
pub fn configure(config: &Config) {
    if let Ok(seconds @ 1..) = u64::try_from(config.integer("standInRefreshSeconds")) {
        PERIOD.get_or_init(|| Duration::from_secs(seconds));
    }
}

/// Calls `renew` at every refresh, however often `cache` is read, until it is dropped.
pub fn while_in_use<T: Send + Sync + 'static>(cache: &Arc<T>, renew: fn(&T)) {
    let period = *PERIOD.get_or_init(|| CLIENT_REFRESH);
    let cache = Arc::downgrade(cache);
    thread::spawn(move || {
        let mut began = Instant::now();
        loop {
            thread::sleep(period.saturating_sub(began.elapsed()));
            began = Instant::now();
            let Some(cache) = cache.upgrade() else { return };
            renew(&cache);
        }
    });
}
