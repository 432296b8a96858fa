//! `adm wait`.

use std::time::Duration;

use adm_controllers::diagnostic::Code;
use adm_controllers::manifest::Files;
use adm_controllers::status::Status;
use anyhow::{Context, Result, anyhow, ensure};
use tokio::time::{Instant, sleep};

use super::output::{count, roughly, say};
use super::progress::Progress;
use super::{diagnostics, status};
use crate::api::Client;
use crate::engine::Synced;

const POLL: Duration = Duration::from_millis(100);
/// `adm serve &` and then `adm wait` must not be a race.
const OPERATOR_STARTS_WITHIN: Duration = Duration::from_secs(5);
/// A stall is believed once everything has been looked at again, or after this long: a dead host is slow to tell.
const RECHECK_STALL_FOR: Duration = Duration::from_secs(3);
/// However short the timeout, the operator has this long to read its source.
const SYNC_AT_LEAST: Duration = Duration::from_secs(8);

pub async fn run(client: &Client, timeout: Duration) -> Result<()> {
    say(ready_text(&until_ready(client, timeout).await?))
}

pub async fn until_ready(client: &Client, timeout: Duration) -> Result<Status> {
    let started = Instant::now();
    let late = || format!("the source has not been read after {}", roughly(timeout));
    let synced =
        tokio::time::timeout(timeout.max(SYNC_AT_LEAST), sync(client, timeout)).await.ok().with_context(late)??;
    diagnostics::warn(&synced.faults, &Files::new());
    ensure!(
        !has_fault(&synced, Code::FetchFailed),
        "adm cannot tell whether revision {} is the newest",
        synced.revision
    );
    ensure!(synced.faults.is_empty(), "the manifests are ignored until they are mended");

    let (mut progress, asked) = (Progress::default(), Instant::now());
    loop {
        let snapshot = client.live_status().await?.context("the operator has stopped")?;
        let (rechecked, status) = (snapshot.evidence_since >= Some(synced.at), snapshot.status);
        let patient = !rechecked && asked.elapsed() < RECHECK_STALL_FOR;
        if status.ready && rechecked {
            return Ok(status);
        } else if status.stalled && !patient {
            return Err(failure(&status, None));
        } else if started.elapsed() > timeout && !patient {
            return Err(failure(&status, Some(timeout)));
        }
        progress.show_status(&status);
        sleep(POLL).await;
    }
}

/// Has the source read again, for as long as a fetch is under way.
async fn sync(client: &Client, timeout: Duration) -> Result<Synced> {
    let started = Instant::now();
    loop {
        match client.sync().await? {
            Some(synced) if has_fault(&synced, Code::StillFetching) => {}
            Some(synced) => return Ok(synced),
            None => ensure!(
                started.elapsed() < OPERATOR_STARTS_WITHIN.min(timeout),
                "no operator runs with the state in {}; start one with `adm serve -f DIR`, or use `adm apply -f DIR`",
                client.state().path().display()
            ),
        }
        sleep(POLL).await;
    }
}

fn has_fault(synced: &Synced, code: Code) -> bool {
    synced.faults.iter().any(|fault| fault.code == code)
}

pub fn ready_text(status: &Status) -> String {
    format!("Revision {} is ready: {}.", status.revision, count(status.instances.len(), "instance"))
}

pub fn failure(status: &Status, timed_out: Option<Duration>) -> anyhow::Error {
    let how = timed_out.map_or("is stalled".into(), |limit| format!("is not ready after {}", roughly(limit)));
    anyhow!("revision {} {how}\n\n{}", status.revision, status::problems(status).trim_end())
}
