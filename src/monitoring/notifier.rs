//! Posts notices to a webhook. Its URL may hold a secret, so no message quotes it.

use std::sync::Arc;
use std::time::Duration;

use adm_controllers::model::event::Event;
use adm_controllers::report::notice::{Notice, Notices};
use anyhow::{Context, Result, anyhow, ensure};
use hyper::{Method, Uri};
use tokio::sync::{broadcast, watch};
use tokio::time::{sleep, timeout};

use super::Meters;
use crate::clock::{Clock, SystemClock};
use crate::http;
use crate::store::Snapshot;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_secs(5);
const ANSWERS_WITHIN: Duration = Duration::from_secs(10);

pub struct Notifier {
    url: String,
    client: http::Client,
}

impl Notifier {
    pub fn new(url: &str) -> Result<Self> {
        let parsed: Uri = url
            .trim()
            .parse()
            .context("the webhook's URL is not valid")?;
        let has_login = parsed
            .authority()
            .is_some_and(|authority| authority.as_str().contains('@'));
        ensure!(
            !has_login,
            "the webhook's URL cannot have a user or password; put a secret in its path or query"
        );
        Ok(Self {
            url: parsed.to_string(),
            client: http::over_tcp(&parsed, None).context("the webhook's URL")?,
        })
    }

    async fn post(&self, notice: &Notice) -> Result<()> {
        let call = http::call(
            &self.client,
            Method::POST,
            &self.url,
            Default::default(),
            serde_json::to_vec(notice)?.into(),
        );
        let reply = timeout(ANSWERS_WITHIN, call)
            .await
            .ok()
            .context("it does not answer")?;
        let status = reply
            .map_err(|error| anyhow!(http::root_cause(&*error)))?
            .status();
        ensure!(status.is_success(), "it answers {status}");
        Ok(())
    }

    /// Never returns. A standby's status is empty, so only the leader tells.
    pub async fn follow(
        self,
        snapshots: watch::Receiver<Arc<Snapshot>>,
        events: broadcast::Sender<Event>,
        meters: Arc<Meters>,
    ) {
        let (mut notices, mut is_failing) = (Notices::default(), false);
        loop {
            let snapshot = snapshots.borrow().clone();
            let was_failing = std::mem::take(&mut is_failing);
            let mut cause = None;
            for notice in notices.due(&snapshot.status, SystemClock.now()) {
                let posted = self.post(&notice).await;
                meters.notified(posted.is_ok());
                match posted {
                    Ok(()) => notices.delivered(&notice),
                    Err(error) => (is_failing, cause) = (true, Some(error)),
                }
            }
            if let Some(cause) = cause
                && !was_failing
            {
                let message =
                    format!("the webhook is called again until it takes the notice: {cause:#}");
                events
                    .send(
                        Event::new(SystemClock.now(), "operator", "NoticeFailed", message)
                            .warn_if(true),
                    )
                    .ok();
            }
            sleep(if is_failing { RETRY_AFTER } else { LOOK_EVERY }).await;
        }
    }
}
