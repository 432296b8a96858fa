//! Takes in what the source offers, and tells of what came of it.

use std::time::Duration;

use adm_controllers::impact::Impact;
use adm_controllers::model::diagnostic::{Diagnostic, Level};
use adm_controllers::model::event::{Event, MANIFESTS, Verdict};
use adm_controllers::model::time::Timestamp;
use adm_controllers::state::observed::git::{Contact, Fetched};
use adm_controllers::state::revision::Origin;
use adm_controllers::workflows::admission::{self, Admission, git};

use super::Engine;
use crate::source::Offer;

impl Engine {
    /// Admits `offer` as a new revision, or notes why not. Gives the cause if it says nothing of the source.
    pub(super) fn consider(&mut self, offer: Offer) -> Option<Diagnostic> {
        let now = self.outside.clock.now();
        let proposed = self.ledger.proposal().cloned();
        let seen = self.ledger.cluster.commits.seen.clone();
        let (admission, origin, doubt) = match offer {
            Offer::Folder(reading) => (
                Some(admission::admit_reading(&mut self.ledger, reading, now)),
                None,
                None,
            ),
            Offer::Git(repository, fetched, checkouts) => {
                let doubt = fetched.doubt(&repository);
                let origin = if let Fetched::Commit { origin, .. } = &fetched {
                    Some(origin.clone())
                } else {
                    None
                };
                let contact = self.observed.git.get_or_insert(Contact {
                    repository,
                    error: None,
                });
                self.unsaved_events.extend(contact.note(&fetched, now));
                self.checkouts = Some(checkouts);
                (
                    git::admit_fetched(&mut self.ledger, fetched, now),
                    origin,
                    doubt,
                )
            }
        };
        // The folder is read at each resync, and is mostly as it was.
        let is_routine = self.observed.git.is_none()
            && proposed.is_none()
            && self.observed.source_faults.is_empty()
            && matches!(admission, Some(Admission::Unchanged));
        if is_routine {
            return None;
        }
        let is_same_commit = origin.is_none() || origin == seen;
        match admission {
            None => {}
            Some(Admission::Refused(faults))
                if is_same_commit && faults == self.observed.source_faults => {}
            Some(Admission::Refused(faults)) => self.report_refusal(faults, origin, now),
            Some(Admission::Unchanged | Admission::Waiting) => self.observed.source_faults.clear(),
            Some(Admission::Accepted) => {
                self.observed.source_faults.clear();
                self.follow_impact(now);
            }
        }
        let waiting = self
            .ledger
            .proposal()
            .filter(|new| proposed.is_none_or(|old| old.plan != new.plan));
        self.unsaved_events
            .extend(waiting.map(|new| Event::of_manifests(now, Verdict::Waiting, new.hold())));
        self.decide_within(Duration::ZERO);
        doubt
    }

    fn report_refusal(&mut self, faults: Vec<Diagnostic>, origin: Option<Origin>, now: Timestamp) {
        let origin = origin.map_or(String::new(), |origin| format!("{origin}: "));
        let event = |fault| Event::of_manifests(now, Verdict::Ignored, format!("{origin}{fault}"));
        self.unsaved_events.extend(
            faults
                .iter()
                .filter(|fault| fault.level == Level::Error)
                .take(10)
                .map(event),
        );
        self.observed.source_faults = faults;
    }

    /// Tells the role groups that a new revision reaches, so that an edit overtakes their slow retries.
    pub(super) fn follow_impact(&mut self, now: Timestamp) {
        let Some(revision) = self.ledger.revision.clone() else {
            return;
        };
        let impact = Impact::of(&revision.blueprint, &self.ledger);
        let accepted = format!("{}: {}", revision.title(), impact.summary());
        self.unsaved_events
            .push(Event::of_manifests(now, Verdict::Accepted, accepted));
        let warnings = revision.diagnostics.iter().take(10);
        self.unsaved_events.extend(
            warnings.map(|warning| Event::new(now, MANIFESTS, "Warning", warning).warn_if(true)),
        );
        self.retry_provisions(|id| impact.reached.contains_key(id));
        self.look_again(|instance| impact.reached.contains_key(&instance.resource()));
    }
}
