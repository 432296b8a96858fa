//! Taking times, all in seconds.

use std::process::{Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use adm_rig::Host;

/// By the clock that the test hosts share with this machine.
pub fn now() -> f64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs_f64()
}

pub fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let began = now();
    work();
    now() - began
}

pub fn percentile(percent: usize, samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

/// The latest of the RFC 3339 times that `script` prints.
pub fn latest(host: &Host, script: &str) -> f64 {
    let times = host.sh(&format!("{script} | date -f - +%s.%N"));
    percentile(100, times.lines().map(|time| time.parse().unwrap()))
}

/// When Docker last started any of these containers.
pub fn last_start(host: &Host, containers: &str) -> f64 {
    latest(
        host,
        &format!("docker inspect --format '{{{{.State.StartedAt}}}}' {containers}"),
    )
}

/// Gives what it wrote to stderr.
pub fn succeed(command: &mut Command) -> String {
    let output = command
        .stdin(Stdio::null())
        .output()
        .unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}:\n{stdout}{stderr}");
    stderr
}
