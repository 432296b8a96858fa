//! Decides when a silent host is probed, and when it is given up.

use std::io;
use std::time::Duration;

use tokio::time::Instant;

const PROBE_AFTER: Duration = Duration::from_secs(5);
/// Counted from the probe, so that a pause of this process is not blamed on the host.
const ANSWER_WITHIN: Duration = Duration::from_secs(13);

pub struct Liveness {
    pub deadline: Instant,
    probed: bool,
}

impl Liveness {
    pub fn just_heard() -> Self {
        Self {
            deadline: Instant::now() + PROBE_AFTER,
            probed: false,
        }
    }

    /// Says `true` once for each silence, and fails if the silence goes on.
    pub fn needs_probe(&mut self) -> io::Result<bool> {
        let now = Instant::now();
        if now < self.deadline {
            return Ok(false);
        }
        if self.probed {
            let seconds = (PROBE_AFTER + ANSWER_WITHIN).as_secs();
            return Err(io::Error::other(format!("no answer for {seconds} s")));
        }
        self.probed = true;
        self.deadline = now + ANSWER_WITHIN;
        Ok(true)
    }
}
