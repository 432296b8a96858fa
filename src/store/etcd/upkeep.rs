//! Keeps an etcd that nobody compacts from filling up.

use std::convert::Infallible;

use super::client::Client;
use super::wire::{Compact, Status};

/// Compaction drops the history of every client of that etcd, so it waits until half of the quota is in use.
/// Failures are let pass: the user may lack the right, or someone else may have compacted further.
pub async fn compact_when_needed(client: &Client) -> Infallible {
    let Some(history) = client.location.history else {
        return std::future::pending().await;
    };
    let mut earlier = None;
    loop {
        if let Ok(status) = client.call(&Status {}).await
            && let Some(revision) = earlier.replace(status.header.revision)
            && status.bytes_in_use > client.location.quota.as_u64() / 2
        {
            client.call(&Compact { revision }).await.ok();
        }
        tokio::time::sleep(history).await;
    }
}
