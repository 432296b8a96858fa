//! What the masters' hosts have answered to claims of the lease.

use super::{News, Observed, Seen};
use crate::model::host::Access;

/// One host's answer to a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Granted,
    /// Another operator's lease is fresh. It may have died since it wrote that.
    Held {
        by: String,
        until: u64,
    },
    /// Another operator has renewed its lease while this one watched.
    Renewed {
        by: String,
    },
    /// An operator with younger state has run the cluster since this state did.
    Outdated {
        by: String,
    },
    Failed(String),
}

impl Observed {
    pub fn note_lease(&mut self, host: Access, Seen { at, value }: Seen<Answer>) -> News {
        let answers = self.leases.get_or_insert_default();
        let value = match (answers.get(&host).map(|seen| &seen.value), value) {
            (Some(Answer::Held { until: before, .. }), Answer::Held { by, until })
                if until > *before =>
            {
                Answer::Renewed { by }
            }
            (Some(Answer::Renewed { .. }), Answer::Held { by, .. }) => Answer::Renewed { by },
            (_, value) => value,
        };
        let is_same = answers.get(&host).is_some_and(|seen| seen.value == value);
        answers.insert(host, Seen { at, value });
        News::of(!is_same, false)
    }
}
