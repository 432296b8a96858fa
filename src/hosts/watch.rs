//! Follows a host's reports on its directories.

use std::collections::BTreeSet;
use std::time::Duration;

use adm_controllers::model::names::HostPath;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::time::timeout;

use super::{Error, Machine};

/// The script prints a line every 4 s, unless a disk hangs.
const LINE_WITHIN: Duration = Duration::from_secs(10);
/// A login script may print anything first.
const LONGEST_LINE: u64 = 4096;

impl Machine {
    pub(super) async fn directory_changes(
        &self,
        directories: &BTreeSet<HostPath>,
    ) -> Result<BoxStream<'static, ()>, Error> {
        let paths: Vec<_> = directories.iter().map(HostPath::as_str).collect();
        let output = self
            .link
            .start(include_str!("scripts/watch.sh"), &paths)
            .await?;
        let deadline = LINE_WITHIN + self.lag();
        let changes = stream::unfold(Some(BufReader::new(output)), move |output| async move {
            let mut output = output?;
            loop {
                let mut line = Vec::new();
                let mut limited = (&mut output).take(LONGEST_LINE);
                match timeout(deadline, limited.read_until(b'\n', &mut line)).await {
                    Ok(Ok(_)) if line == b"\n" => {}
                    Ok(Ok(0) | Err(_)) => return None,
                    Ok(Ok(_)) => return Some(((), Some(output))),
                    // Silence is a change too, and the last.
                    Err(_) => return Some(((), None)),
                }
            }
        });
        Ok(changes.boxed())
    }
}
