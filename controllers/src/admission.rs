//! Decides whether what the source holds is a new revision.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::blueprint::{Blueprint, Past, Resolved};
use crate::diagnostic::{Code, Diagnostic, Level, Position};
use crate::git::Origin;
use crate::image::Pin;
use crate::ledger::{Ledger, Revision};
use crate::manifest::Files;
use crate::names::{Digest, ImageRef, MasterId};
use crate::time::Timestamp;
use crate::upgrade;

#[derive(Debug)]
pub enum Admission {
    Unchanged,
    Accepted,
    /// It is valid, and needs approval. The last revision stays in force.
    Waiting,
    /// The last good revision stays in force.
    Refused(Vec<Diagnostic>),
}

/// Valid manifests, resolved against the cluster as it is.
pub(crate) struct Candidate {
    pub plan_id: String,
    pub files: Files,
    pub origin: Option<Origin>,
    pub blueprint: Blueprint,
    pub diagnostics: Vec<Diagnostic>,
}

impl Ledger {
    pub fn admit(&mut self, files: Files, now: Timestamp) -> Admission {
        self.admit_reading(Ok(files), now)
    }

    /// For a folder, which may not have been readable.
    pub fn admit_reading(&mut self, reading: Result<Files, Vec<Diagnostic>>, now: Timestamp) -> Admission {
        self.admit_from(reading, None, false, now)
    }

    /// `rewritten` says that `origin` does not descend from the commit in force.
    pub(crate) fn admit_from(
        &mut self,
        reading: Result<Files, Vec<Diagnostic>>,
        origin: Option<Origin>,
        rewritten: bool,
        now: Timestamp,
    ) -> Admission {
        // A new revision would void approvals and retry a failed rollout, which a commit to other files must not do.
        if self.revision.as_ref().is_some_and(|last| reading.as_ref() == Ok(&last.files)) {
            self.waiting = None;
            self.cluster.commits.applied = origin.or(self.cluster.commits.applied.take());
            return Admission::Unchanged;
        }
        let candidate = match reading.and_then(|files| self.candidate(files, origin)) {
            Ok(candidate) => candidate,
            Err(faults) => {
                self.review_waiting();
                return Admission::Refused(faults);
            }
        };
        if let Some(cause) = self.cause_to_wait(&candidate, rewritten) {
            self.set_waiting(candidate, cause);
            return Admission::Waiting;
        }
        self.enact(candidate, now);
        Admission::Accepted
    }

    pub(crate) fn candidate(&self, files: Files, origin: Option<Origin>) -> Result<Candidate, Vec<Diagnostic>> {
        let emptied = self.revision.as_ref().map(|last| emptied_files(&last.files, &files)).unwrap_or_default();
        if !emptied.is_empty() {
            return Err(emptied);
        }
        let Resolved { blueprint, diagnostics } = self.resolve(&files, self.blueprint());
        let Some(blueprint) = blueprint else { return Err(diagnostics) };
        Ok(Candidate { plan_id: self.plan_id(&files, &blueprint), files, origin, blueprint, diagnostics })
    }

    /// Makes it the revision in force, in place of any that waits.
    pub(crate) fn enact(&mut self, candidate: Candidate, now: Timestamp) {
        let Candidate { plan_id, files, origin, blueprint, diagnostics } = candidate;
        if self.revision.is_none() {
            self.cluster.state_born = now;
        }
        let (number, admitted) = (self.revision_number() + 1, now);
        (self.waiting, self.cluster.commits.applied) = (None, origin.clone());
        self.revision = Some(Arc::new(Revision { number, admitted, plan_id, files, origin, blueprint, diagnostics }));
        self.follow_deletion_policies();
        self.reset_consents();
        self.drop_unused_pins();
    }

    /// Makes the files in force a new revision, since the hosts that they may use have changed. Gives the errors otherwise.
    pub(crate) fn readmit(&mut self, now: Timestamp) -> Result<(), Vec<Diagnostic>> {
        let Some(last) = self.revision.clone() else { return Ok(()) };
        let errors =
            |found: Vec<Diagnostic>| found.into_iter().filter(|it| it.level == Level::Error).collect::<Vec<_>>();
        let candidate = self.candidate(last.files.clone(), self.cluster.commits.applied.clone()).map_err(errors)?;
        let waiting = self.waiting.take();
        self.enact(candidate, now);
        self.waiting = waiting;
        self.review_waiting();
        Ok(())
    }

    /// The first pin for a name stands.
    pub fn pin(&mut self, image: ImageRef, pin: Pin) {
        self.cluster.pins.entry(image).or_insert(pin);
        self.resolve_again();
    }

    pub(crate) fn drop_unused_pins(&mut self) {
        let fallbacks = self.records.values().filter_map(|record| record.fallback.as_ref());
        let used: BTreeSet<_> = self.instances().chain(fallbacks).map(|instance| instance.image.clone()).collect();
        self.cluster.pins.retain(|image, _| used.contains(image));
    }

    /// Renders the revision anew, after something that it rests on has been learnt, or by another release of adm.
    pub fn resolve_again(&mut self) {
        let Some(revision) = self.revision.clone() else { return };
        self.replace_rendering(&revision, self.resolve(&revision.files, Some(&revision.blueprint)));
    }

    /// Likewise, forgetting the ports and ids that were given to instances which do not exist.
    pub(crate) fn resolve_from_records(&mut self) {
        let Some(mut revision) = self.revision.clone() else { return };
        let resolved = self.resolve(&revision.files, None);
        if let Some(blueprint) = &resolved.blueprint {
            Arc::make_mut(&mut revision).plan_id = self.plan_id(&revision.files, blueprint);
        }
        self.replace_rendering(&revision, resolved);
    }

    fn replace_rendering(&mut self, revision: &Revision, Resolved { blueprint, diagnostics }: Resolved) {
        let blueprint = blueprint.unwrap_or_else(|| revision.blueprint.clone());
        let (files, plan_id, origin) = (revision.files.clone(), revision.plan_id.clone(), revision.origin.clone());
        self.revision = Some(Arc::new(Revision { blueprint, diagnostics, files, plan_id, origin, ..*revision }));
    }

    fn plan_id(&self, files: &Files, blueprint: &Blueprint) -> String {
        Digest::of(&(files, self.removals(blueprint))).short().into()
    }

    pub fn highest_master_id(&self) -> MasterId {
        self.blueprint().map_or(0, |blueprint| blueprint.highest_master_id).max(self.cluster.recovery.highest_master_id)
    }

    fn resolve(&self, files: &Files, earlier: Option<&Blueprint>) -> Resolved {
        let past = Past {
            blueprint: earlier,
            applied: self.applied(),
            committed: self.committed(),
            highest_master_id: self.highest_master_id(),
            highest_member_id: self.cluster.membership.highest_id,
            pins: Some(&self.cluster.pins),
            roster: Some(&self.cluster.roster),
            provided: Some(&self.cluster.provided),
            lost_hosts: self.cluster.tombstones.keys().copied().collect(),
            retired_masters: self.cluster.membership.retired.clone(),
        };
        let mut resolved = Blueprint::resolve(files, &past);
        resolved.blueprint.iter_mut().for_each(|blueprint| upgrade::add_settings(self, blueprint));
        resolved
    }
}

impl Revision {
    /// Its number, and its commit if it has one.
    pub fn title(&self) -> String {
        let origin = self.origin.as_ref().map_or(String::new(), |origin| format!(", {origin}"));
        format!("revision {}{origin}", self.number)
    }

    pub fn is_valid(&self) -> bool {
        self.diagnostics.iter().all(|diagnostic| diagnostic.level != Level::Error)
    }
}

/// Saving in place empties a file first, and the rest of the folder may well be valid without it.
fn emptied_files(before: &Files, after: &Files) -> Vec<Diagnostic> {
    let is_blank = |text: &str| text.trim().is_empty();
    let emptied =
        after.iter().filter(|(file, text)| is_blank(text) && before.get(*file).is_some_and(|old| !is_blank(old)));
    let help = "finish writing it, or delete it if its manifests are meant to go";
    emptied
        .map(|(file, _)| {
            Diagnostic::error(Code::HalfWritten, &Position::start_of(file), "the file has become empty", help)
        })
        .collect()
}
