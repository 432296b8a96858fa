//! The manifests in force, those that wait for approval, and the commits that brought them.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::block::{Block, Reason};
use crate::model::diagnostic::{Diagnostic, Level};
use crate::model::names::CommitId;
use crate::model::time::Timestamp;
use crate::spec::blueprint::Blueprint;
use crate::spec::manifest::Files;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u64,
    pub admitted: Timestamp,
    /// Over the files, and what they remove. `adm approve` names it.
    pub plan_id: String,
    pub files: Files,
    /// The commit that brought it.
    pub origin: Option<Origin>,
    pub blueprint: Blueprint,
    /// Warnings; and errors, if what was learnt later (an image's real version) made it invalid.
    pub diagnostics: Vec<Diagnostic>,
}

/// A folder of manifests in a commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Commit)]
pub struct Origin {
    pub commit: CommitId,
    /// As the commit claims it.
    pub author: String,
    pub subject: String,
    pub path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Commits {
    /// The last that was fetched, good or bad.
    pub seen: Option<Origin>,
    /// The last that holds the manifests in force.
    pub applied: Option<Origin>,
}

/// Ports, ids and removals depend on the cluster as it is at the approval, so only the files are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub files: Files,
    pub proposal: Proposal,
}

/// What a person is asked to agree to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Proposal {
    /// The id that `adm approve` takes.
    pub plan: String,
    pub cause: Cause,
    pub origin: Option<Origin>,
    /// Its role-group events.
    pub changes: String,
    /// What of it cannot be undone.
    pub approvals: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ProposalCause)]
pub enum Cause {
    ManualApproval,
    HistoryRewritten,
    ClusterGone,
}

impl Revision {
    /// Its number, and its commit if it has one.
    pub fn title(&self) -> String {
        let origin = self
            .origin
            .as_ref()
            .map_or(String::new(), |origin| format!(", {origin}"));
        format!("revision {}{origin}", self.number)
    }

    pub fn is_valid(&self) -> bool {
        self.diagnostics
            .iter()
            .all(|diagnostic| diagnostic.level != Level::Error)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "commit {} by {}", self.commit, self.author)
    }
}

impl Proposal {
    pub fn hold(&self) -> Block {
        let Self {
            plan,
            cause,
            origin,
            changes,
            ..
        } = self;
        let what = origin
            .as_ref()
            .map_or("a new revision".into(), ToString::to_string);
        let undo = match cause {
            Cause::ManualApproval | Cause::ClusterGone => "put the manifests back",
            Cause::HistoryRewritten => "push the old history back",
        };
        Block::hold(
            Reason::AwaitingApproval,
            format!("{what} ({changes}) waits for approval, since {cause}"),
            format!("read `adm plan` and run `adm approve {plan}`, or {undo}"),
        )
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ManualApproval => "the revision in force has `rollout.approval: manual`",
            Self::HistoryRewritten => "its history lacks the commit in force, as after a force-push",
            Self::ClusterGone => {
                "the Cluster manifest has gone, so that all its settings would return to their defaults"
            }
        })
    }
}
