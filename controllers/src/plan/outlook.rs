//! What follows from the manifests and the ledger alone. No look changes it, so only a full round works it out.

use crate::impact::Impact;
use crate::safety::consent;
use crate::safety::upgrade::{self, Upgrade};
use crate::spec::blueprint::Blueprint;
use crate::state::ledger::Ledger;

#[derive(Debug, Default, PartialEq)]
pub struct Outlook {
    pub impact: Impact,
    pub upgrade: Upgrade,
    pub awaits_backup: bool,
    /// What cannot be undone, and has not been agreed to.
    pub irreversible: Vec<String>,
    /// How many hosts may have something down on purpose.
    pub budget: usize,
}

impl Outlook {
    pub fn of(ledger: &Ledger, blueprint: &Blueprint) -> Self {
        let awaited = consent::awaited_by_revision(ledger);
        Self {
            impact: Impact::of(blueprint, ledger),
            upgrade: Upgrade::of(ledger, blueprint),
            awaits_backup: upgrade::awaits_backup(ledger, blueprint),
            irreversible: awaited
                .iter()
                .map(|it| consent::describe(ledger, it))
                .collect(),
            budget: ledger.budget(),
        }
    }
}
