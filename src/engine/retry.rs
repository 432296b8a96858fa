//! Capped, jittered delays after failures. The only module that uses backoff, which is no longer maintained.

use std::collections::BTreeMap;
use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

use super::cadence::count;

const FIRST: Duration = Duration::from_millis(250);
const CAP: Duration = Duration::from_secs(15);
/// Where hundreds keep failing, each waits so long for every other.
const PER_FAILING: Duration = Duration::from_millis(30);

pub struct Retries<K> {
    failing: BTreeMap<K, ExponentialBackoff>,
    /// backoff's own jitter cannot be seeded, so it is turned off.
    jitter: fastrand::Rng,
}

impl<K: Ord> Retries<K> {
    pub fn new(seed: u64) -> Self {
        Self {
            failing: BTreeMap::new(),
            jitter: fastrand::Rng::with_seed(seed),
        }
    }

    /// How long `key` waits after one more failure: from half the interval to all of it.
    pub fn after_failure(&mut self, key: K) -> Duration {
        let backoff = self.failing.entry(key).or_insert_with(|| {
            ExponentialBackoffBuilder::new()
                .with_initial_interval(FIRST)
                .with_multiplier(2.0)
                .with_max_interval(CAP)
                .with_randomization_factor(0.0)
                .with_max_elapsed_time(None)
                .build()
        });
        let interval = match backoff.next_backoff() {
            Some(interval) if interval < CAP => interval,
            _ => CAP.max(PER_FAILING * count(self.failing.len())),
        };
        self.spread(interval)
    }

    /// From half of `interval` to all of it, so that jobs which began together drift apart.
    pub fn spread(&mut self, interval: Duration) -> Duration {
        interval.mul_f64(0.5 + self.jitter.f64() / 2.0)
    }

    pub fn reset(&mut self, key: &K) {
        self.failing.remove(key);
    }
}

#[test]
fn delays_double_up_to_the_cap_and_follow_the_seed() {
    let delays = |seed| {
        let mut retries = Retries::new(seed);
        let mut delays: Vec<_> = (0..20).map(|_| retries.after_failure("key")).collect();
        retries.reset(&"key");
        delays.push(retries.after_failure("key"));
        delays
    };
    let intervals = (0..20)
        .map(|failures| (FIRST * 2u32.pow(failures)).min(CAP))
        .chain([FIRST]);
    for (delay, interval) in delays(1).into_iter().zip(intervals) {
        assert!(
            delay >= interval / 2 && delay <= interval,
            "{delay:?} for {interval:?}"
        );
    }
    assert_eq!(delays(1), delays(1));
    assert_ne!(delays(1), delays(2));
}
