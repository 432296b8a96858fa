//! What follows from a fetch. Only a commit that was just fetched can change anything.

use super::{Admission, waiting};
use crate::model::time::Timestamp;
use crate::state::ledger::Ledger;
use crate::state::observed::git::Fetched;

/// `None` if the fetch says nothing of the manifests, so that the last verdict on them stands.
pub fn admit_fetched(ledger: &mut Ledger, fetched: Fetched, now: Timestamp) -> Option<Admission> {
    match fetched {
        Fetched::NotYet | Fetched::Failed(_) => {
            waiting::review_waiting(ledger);
            None
        }
        Fetched::NoCommit(fault) => Some(super::admit_reading(ledger, Err(vec![fault]), now)),
        Fetched::Commit {
            origin,
            history,
            files,
        } => {
            let commits = &mut ledger.cluster.commits;
            let rewritten = commits
                .applied
                .as_ref()
                .is_some_and(|applied| !history.contains(&applied.commit));
            commits.seen = Some(origin.clone());
            Some(super::admit_from(
                ledger,
                files,
                Some(origin),
                rewritten,
                now,
            ))
        }
    }
}
