//! Decides whether what the source holds is a new revision.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::blueprint::{Blueprint, Past, Resolved};
use crate::diagnostic::{Code, Diagnostic, Level, Position};
use crate::image::Pin;
use crate::ledger::{Ledger, Phase, Revision};
use crate::manifest::Files;
use crate::names::ImageRef;
use crate::time::Timestamp;

#[derive(Debug)]
pub enum Admission {
    Unchanged,
    Accepted,
    /// The ledger is untouched, so the last good revision stays in force.
    Refused(Vec<Diagnostic>),
}

impl Ledger {
    pub fn admit(&mut self, files: Files, now: Timestamp) -> Admission {
        if let Some(last) = &self.revision {
            if last.files == files {
                return Admission::Unchanged;
            }
            let emptied = emptied_files(&last.files, &files);
            if !emptied.is_empty() {
                return Admission::Refused(emptied);
            }
        }
        let Resolved { blueprint, diagnostics } = self.resolve(&files);
        let Some(blueprint) = blueprint else { return Admission::Refused(diagnostics) };
        let number = self.revision.as_ref().map_or(1, |last| last.number + 1);
        self.revision = Some(Arc::new(Revision { number, admitted: now, files, blueprint, diagnostics }));
        self.drop_unused_pins();
        Admission::Accepted
    }

    /// The first pin for a name stands.
    pub fn pin(&mut self, image: ImageRef, pin: Pin) {
        self.cluster.pins.entry(image).or_insert(pin);
        self.resolve_again();
    }

    pub(crate) fn drop_unused_pins(&mut self) {
        let used: BTreeSet<_> = self.instances().map(|instance| instance.image.clone()).collect();
        self.cluster.pins.retain(|image, _| used.contains(image));
    }

    /// Renders the revision anew, after something that it rests on has been learnt.
    pub(crate) fn resolve_again(&mut self) {
        let Some(revision) = self.revision.clone() else { return };
        let Resolved { blueprint, diagnostics } = self.resolve(&revision.files);
        let blueprint = blueprint.unwrap_or_else(|| revision.blueprint.clone());
        self.revision = Some(Arc::new(Revision { blueprint, diagnostics, files: revision.files.clone(), ..*revision }));
    }

    fn resolve(&self, files: &Files) -> Resolved {
        let past = Past {
            blueprint: self.blueprint(),
            applied: self.applied(),
            committed: self.cluster.formation.as_ref().filter(|_| self.cluster.phase == Phase::Live),
            pins: Some(&self.cluster.pins),
        };
        Blueprint::resolve(files, &past)
    }
}

impl Revision {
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
