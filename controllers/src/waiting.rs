//! Valid manifests that are not put in force until a person approves them. The revision in force is enforced meanwhile.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::admission::{Admission, Candidate};
use crate::block::{Block, Reason};
use crate::diagnostic::Diagnostic;
use crate::git::Origin;
use crate::impact::Impact;
use crate::ledger::Ledger;
use crate::manifest::{Approval, Files};
use crate::role::{Kind, ResourceId};
use crate::time::Timestamp;

/// Ports, ids and removals depend on the cluster as it is at the approval, so only the files are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub files: Files,
    pub proposal: Proposal,
}

/// What a person is asked to agree to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    ManualApproval,
    HistoryRewritten,
    ClusterGone,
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

impl Proposal {
    pub fn hold(&self) -> Block {
        let Self { plan, cause, origin, changes, .. } = self;
        let what = origin.as_ref().map_or("a new revision".into(), ToString::to_string);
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

impl Ledger {
    pub fn proposal(&self) -> Option<&Proposal> {
        self.waiting.as_ref().map(|waiting| &waiting.proposal)
    }

    /// Whether `plan` names the revision in force or the one that waits.
    pub fn has_plan(&self, plan: &str) -> bool {
        self.revision.as_ref().is_some_and(|revision| revision.plan_id == plan)
            || self.proposal().is_some_and(|proposal| proposal.plan == plan)
    }

    /// Only the revision in force is asked, so no revision can let itself in.
    pub(crate) fn cause_to_wait(&self, candidate: &Candidate, rewritten: bool) -> Option<Cause> {
        let in_force = self.blueprint()?;
        // Under another name it would be held anyway.
        let cluster = ResourceId { kind: Kind::Cluster, name: candidate.blueprint.formation.name.as_str().into() };
        let causes = [
            (rewritten, Cause::HistoryRewritten),
            (in_force.policy.rollout.approval == Approval::Manual, Cause::ManualApproval),
            (
                self.committed().is_some() && in_force.declares(&cluster) && !candidate.blueprint.declares(&cluster),
                Cause::ClusterGone,
            ),
        ];
        causes.into_iter().find_map(|(holds, cause)| holds.then_some(cause))
    }

    pub(crate) fn set_waiting(&mut self, candidate: Candidate, cause: Cause) {
        let (files, plan, origin) = (candidate.files.clone(), candidate.plan_id.clone(), candidate.origin.clone());
        let changes = Impact::of(&candidate.blueprint, self).summary();
        let mut trial = self.clone();
        trial.enact(candidate, Timestamp::default());
        let approvals = trial.awaited_consents().iter().map(|consent| trial.describe(consent)).collect();
        let waiting = Waiting { files, proposal: Proposal { plan, cause, origin, changes, approvals } };
        if self.waiting.as_deref() != Some(&waiting) {
            self.waiting = Some(Arc::new(waiting));
        }
    }

    /// What waits, as it resolves now. `None` if nothing does, or it is no longer valid.
    pub(crate) fn waiting_candidate(&self) -> Option<Candidate> {
        let waiting = self.waiting.as_ref()?;
        self.candidate(waiting.files.clone(), waiting.proposal.origin.clone()).ok()
    }

    /// The cluster moves on while a revision waits, and with it what that revision would remove.
    pub(crate) fn review_waiting(&mut self) {
        match self.waiting_candidate().zip(self.proposal().map(|proposal| proposal.cause)) {
            Some((candidate, cause)) => self.set_waiting(candidate, cause),
            None => self.waiting = None,
        }
    }

    /// For a preview, on a copy: puts `files` in force, and gives the cause for which they would first wait.
    pub fn rehearse(&mut self, files: Files, now: Timestamp) -> Result<Option<Cause>, Vec<Diagnostic>> {
        self.resolve_again();
        let known = self.waiting.as_ref().filter(|waiting| waiting.files == files).map(|it| it.proposal.cause);
        if let Admission::Refused(faults) = self.admit(files, now) {
            return Err(faults);
        }
        let cause = known.or(self.proposal().map(|proposal| proposal.cause));
        if let Some(candidate) = self.waiting_candidate() {
            self.enact(candidate, now);
        }
        Ok(cause)
    }
}
