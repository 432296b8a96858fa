//! What the schedulers remember between plans.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::names::QueueName;
use crate::model::time::Timestamp;

/// No wait is saved up, and no debt kept, beyond this many turns.
const MOST_CREDIT: f64 = OVERLOOKED + 1.0;

/// A queue's name, then `/` and a pool, then `#` and an operation.
pub(crate) type Party = String;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// In millionths of a turn, so that it is stored exactly.
    credits: BTreeMap<Party, i64>,
    /// Since when each queue has been below its minimum, and below half its share.
    pub(crate) starved: BTreeMap<QueueName, [Option<Timestamp>; 2]>,
}

/// What one turn costs whoever takes it, and earns those who waited.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Charge(pub(crate) Vec<(Party, f64)>);

impl Memory {
    pub(crate) fn credit(&self, party: &Party) -> f64 {
        self.credits
            .get(party)
            .map_or(0.0, |millionths| *millionths as f64 / 1e6)
    }

    pub fn apply(&mut self, charge: &Charge) {
        for (party, change) in &charge.0 {
            let credit = (self.credit(party) + change).clamp(-MOST_CREDIT, MOST_CREDIT);
            self.credits
                .insert(party.clone(), (credit * 1e6).round() as i64);
        }
    }

    pub(crate) fn keep_credits(&mut self, is_present: impl Fn(&Party) -> bool) {
        self.credits.retain(|party, _| is_present(party));
    }
}

/// The credit at which one that holds nothing goes first, so that neither others' minimums nor a weight of 0 starve it.
pub(crate) const OVERLOOKED: f64 = 3.0;
