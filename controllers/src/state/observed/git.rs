//! What fetching from Git has given.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::diagnostic::{Code, Diagnostic, Position};
use crate::model::event::Event;
use crate::model::names::CommitId;
use crate::model::time::Timestamp;
use crate::spec::manifest::Files;
use crate::state::revision::Origin;

/// What the operator follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Repository {
    /// Without credentials.
    pub url: String,
    #[serde(rename = "ref")]
    pub reference: String,
    pub path: String,
}

#[derive(Clone, Debug)]
pub enum Fetched {
    /// The fetch has not ended.
    NotYet,
    /// Nothing is known of what the repository holds, for this cause.
    Failed(String),
    /// The repository answers, and the ref names no one commit in it.
    NoCommit(Diagnostic),
    Commit {
        origin: Origin,
        /// The commit and its ancestors.
        history: Arc<BTreeSet<CommitId>>,
        files: Result<Files, Vec<Diagnostic>>,
    },
}

/// How fetching has been going.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = GitContact)]
pub struct Contact {
    #[serde(flatten)]
    pub repository: Repository,
    /// Why the last fetch failed.
    pub error: Option<String>,
}

impl Fetched {
    /// For whoever asked for the fetch: why adm cannot say that it has the newest commit.
    pub fn doubt(&self, Repository { url, .. }: &Repository) -> Option<Diagnostic> {
        let (code, message, help) = match self {
            Self::NotYet => (
                Code::StillFetching,
                format!("the fetch from {url} has not ended"),
                "adm goes on with it",
            ),
            Self::Failed(cause) => (
                Code::FetchFailed,
                format!("cannot fetch {url}: {cause}"),
                "check that `git ls-remote URL` works for the operator's user without a prompt; adm keeps trying",
            ),
            Self::NoCommit(_) | Self::Commit { .. } => return None,
        };
        Some(Diagnostic::error(code, &Position::folder(), message, help))
    }
}

impl Contact {
    /// Gives an event when an outage begins or ends.
    pub fn note(&mut self, fetched: &Fetched, now: Timestamp) -> Option<Event> {
        let error = match fetched {
            Fetched::NotYet => return None,
            Fetched::Failed(cause) => Some(cause.clone()),
            Fetched::NoCommit(_) | Fetched::Commit { .. } => None,
        };
        let had_failed = std::mem::replace(&mut self.error, error).is_some();
        match (had_failed, self.warning()) {
            (false, Some(warning)) => {
                Some(Event::new(now, "git", "FetchFailed", warning).warn_if(true))
            }
            (true, None) => Some(Event::new(
                now,
                "git",
                "Fetched",
                format!("{} answers again", self.repository.url),
            )),
            _ => None,
        }
    }

    pub fn warning(&self) -> Option<String> {
        let (url, cause) = (&self.repository.url, self.error.as_ref()?);
        Some(format!(
            "cannot fetch {url}, so no newer commit is seen: {cause}"
        ))
    }
}
