//! What a fetch from Git has given, and what follows from it. Only a commit that was just fetched can change anything.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::admission::Admission;
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::event::Event;
use crate::ledger::Ledger;
use crate::manifest::Files;
use crate::names::CommitId;
use crate::time::Timestamp;

/// What the operator follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    /// Without credentials.
    pub url: String,
    #[serde(rename = "ref")]
    pub reference: String,
    pub path: String,
}

/// A folder of manifests in a commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub commit: CommitId,
    /// As the commit claims it.
    pub author: String,
    pub subject: String,
    pub path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commits {
    /// The last that was fetched, good or bad.
    pub seen: Option<Origin>,
    /// The last that holds the manifests in force.
    pub applied: Option<Origin>,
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    #[serde(flatten)]
    pub repository: Repository,
    /// Why the last fetch failed.
    pub error: Option<String>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "commit {} by {}", self.commit, self.author)
    }
}

impl Fetched {
    /// For whoever asked for the fetch: why adm cannot say that it has the newest commit.
    pub fn doubt(&self, Repository { url, .. }: &Repository) -> Option<Diagnostic> {
        let (code, message, help) = match self {
            Self::NotYet => (Code::StillFetching, format!("the fetch from {url} has not ended"), "adm goes on with it"),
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
            (false, Some(warning)) => Some(Event::new(now, "git", "FetchFailed", warning).warn_if(true)),
            (true, None) => Some(Event::new(now, "git", "Fetched", format!("{} answers again", self.repository.url))),
            _ => None,
        }
    }

    pub fn warning(&self) -> Option<String> {
        let (url, cause) = (&self.repository.url, self.error.as_ref()?);
        Some(format!("cannot fetch {url}, so no newer commit is seen: {cause}"))
    }
}

impl Ledger {
    /// `None` if the fetch says nothing of the manifests, so that the last verdict on them stands.
    pub fn admit_fetched(&mut self, fetched: Fetched, now: Timestamp) -> Option<Admission> {
        match fetched {
            Fetched::NotYet | Fetched::Failed(_) => {
                self.review_waiting();
                None
            }
            Fetched::NoCommit(fault) => Some(self.admit_reading(Err(vec![fault]), now)),
            Fetched::Commit { origin, history, files } => {
                let commits = &mut self.cluster.commits;
                let rewritten = commits.applied.as_ref().is_some_and(|applied| !history.contains(&applied.commit));
                commits.seen = Some(origin.clone());
                Some(self.admit_from(files, Some(origin), rewritten, now))
            }
        }
    }
}
