//! Every timer: short enough for tests, long enough for a loaded machine.

use std::time::Duration;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// From the leading master to each node. CubeFS: 6 s.
pub const NODE_HEARTBEAT: Duration = millis(300);
/// How long a dead node stays active. CubeFS: 18 to 24 s.
pub const NODE_TIMEOUT: Duration = millis(3000);
/// How long a restarted replica is behind its partition's leader.
pub const REPLICA_LAG: Duration = millis(1000);
pub const REGISTRATION_RETRY: Duration = millis(250);

pub const RAFT_HEARTBEAT: Duration = millis(200);
/// Silence after which a master counts as gone, to its followers or to its leader.
pub const RAFT_TIMEOUT: Duration = millis(2000);
/// The longest pause before a master without a leader campaigns.
pub const CAMPAIGN_PAUSE: Duration = millis(500);
/// From SIGTERM to a master's exit. CubeFS: 10 to 30 s.
pub const MASTER_SHUTDOWN: Duration = millis(2000);

/// For a question that a live peer answers at once.
pub const QUICK_CALL: Duration = millis(1000);
/// For a request that makes its receiver write, or call others.
pub const SLOW_CALL: Duration = millis(10_000);
