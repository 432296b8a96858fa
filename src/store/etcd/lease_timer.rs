//! How long a leader may go on acting without further word from etcd.

use std::sync::Mutex;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio_util::sync::CancellationToken;

use super::member::locked;

#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

/// Timers stand still while the machine is suspended, so none is trusted for longer.
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// A reading of a clock that, unlike `Instant`, also runs during suspend.
#[derive(Clone, Copy)]
pub struct Moment(Duration);

impl Moment {
    pub fn now() -> Self {
        Self(clock_gettime(CLOCK).try_into().unwrap_or(Duration::MAX))
    }
}

pub struct LeaseTimer {
    /// The rest of the lease is the margin in which the leader stops.
    span: Duration,
    since: Mutex<Moment>,
    ended: CancellationToken,
}

impl LeaseTimer {
    /// The lease must not have been asked for yet.
    pub fn begin(lease: Duration) -> Self {
        Self {
            span: lease * 2 / 3,
            since: Moment::now().into(),
            ended: CancellationToken::new(),
        }
    }

    /// etcd has acknowledged a keep-alive that was sent at `sent`. A lease_timer that is over stays over.
    pub fn renew(&self, sent: Moment) {
        let mut since = locked(&self.since);
        if self.left_since(*since).is_some() {
            *since = sent;
        }
    }

    pub fn end(&self) {
        self.ended.cancel();
    }

    pub fn left(&self) -> Option<Duration> {
        let since = locked(&self.since);
        self.left_since(*since)
    }

    fn left_since(&self, since: Moment) -> Option<Duration> {
        if self.ended.is_cancelled() {
            return None;
        }
        self.span.checked_sub(Moment::now().0.checked_sub(since.0)?)
    }

    pub async fn over(&self) {
        while let Some(left) = self.left() {
            tokio::time::timeout(left.min(LOOK_EVERY), self.ended.cancelled())
                .await
                .ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_from_the_sending_and_a_late_answer_does_not_bring_it_back() {
        let lease_timer = LeaseTimer {
            span: Duration::from_secs(1000),
            ..LeaseTimer::begin(Duration::ZERO)
        };
        lease_timer.renew(Moment(Moment::now().0 - Duration::from_secs(1)));
        assert!(
            lease_timer
                .left()
                .is_some_and(|left| left <= Duration::from_secs(999))
        );

        let lapsed = LeaseTimer::begin(Duration::from_secs(3));
        *locked(&lapsed.since) = Moment(Moment::now().0 - Duration::from_millis(2001));
        lapsed.renew(Moment::now());
        assert_eq!(lapsed.left(), None);
    }
}
