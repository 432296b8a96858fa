//! `adm wait`.

use std::time::Duration;

use adm_controllers::manifest::Files;
use adm_controllers::status::Status;
use anyhow::{Context, Result, anyhow, ensure};
use tokio::time::{Instant, sleep};

use super::output::{count, note, roughly, say};
use super::progress::Progress;
use super::{diagnostics, status};
use crate::api::Client;

const POLL: Duration = Duration::from_millis(100);
/// `adm serve &` and then `adm wait` must not be a race.
const OPERATOR_STARTS_WITHIN: Duration = Duration::from_secs(5);
/// A stall is believed once everything has been looked at again, or after this long: a dead host is slow to tell.
const RECHECK_STALL_FOR: Duration = Duration::from_secs(3);

pub async fn run(client: &Client, timeout: Duration) -> Result<()> {
    say(ready_text(&until_ready(client, timeout).await?))
}

pub async fn until_ready(client: &Client, timeout: Duration) -> Result<Status> {
    let started = Instant::now();
    let may_sync = loop {
        if let Some(may_sync) = client.may_sync().await? {
            break may_sync;
        }
        let advice = "start one with `adm serve -f DIR`, or use `adm apply -f DIR`";
        ensure!(
            started.elapsed() < OPERATOR_STARTS_WITHIN.min(timeout),
            "no operator runs with the state in {}; {advice}",
            client.state().path().display()
        );
        sleep(POLL).await;
    };
    let since = if may_sync {
        let synced = client.sync().await?.context("the operator has stopped")?;
        diagnostics::warn(&synced.faults, &Files::new());
        ensure!(synced.faults.is_empty(), "the manifests are ignored until they are mended");
        Some(synced.at)
    } else {
        note("You may not have the source read again, so this waits for the revision in force.");
        None
    };

    let (mut progress, asked) = (Progress::default(), Instant::now());
    loop {
        let snapshot = client.live_status().await?.filter(|snapshot| snapshot.operator_running);
        let snapshot = snapshot.context("the operator has stopped")?;
        let (rechecked, status) = (snapshot.evidence_since >= since, snapshot.status);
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

pub fn ready_text(status: &Status) -> String {
    format!("Revision {} is ready: {}.", status.revision, count(status.instances.len(), "instance"))
}

pub fn failure(status: &Status, timed_out: Option<Duration>) -> anyhow::Error {
    let how = timed_out.map_or("is stalled".into(), |limit| format!("is not ready after {}", roughly(limit)));
    anyhow!("revision {} {how}\n\n{}", status.revision, status::problems(status).trim_end())
}
