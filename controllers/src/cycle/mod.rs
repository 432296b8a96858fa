//! One round of deciding, which the engine and the simulations call.

pub mod learn;

use crate::model::event::Event;
use crate::model::time::Timestamp;
use crate::plan::{Plan, follow};
use crate::state::ledger::Ledger;
use crate::state::observed::Observed;
use crate::state::world::World;
use crate::workflows::maintenance::session::Sessions;
use crate::workflows::{maintenance, recovery};

pub struct Round {
    pub plan: Plan,
    pub events: Vec<Event>,
    /// The ledger has become that of a cluster which was found on the hosts, so every host must be surveyed again.
    pub has_adopted_cluster: bool,
}

/// Folds the evidence into the ledger, and plans. The caller stores the ledger before it takes any step.
pub fn run(
    ledger: &mut Ledger,
    observed: &mut Observed,
    sessions: &mut Sessions,
    now: Timestamp,
) -> Round {
    let cluster = ledger.cluster.uuid.clone();
    let mut events = Vec::from_iter(recovery::recover(ledger, observed, now));
    let has_adopted_cluster = cluster != ledger.cluster.uuid;
    if has_adopted_cluster {
        // Until now its containers looked like another cluster's.
        observed.hosts.clear();
    }
    events.extend(maintenance::expire_programs(ledger, sessions, now));
    events.extend(learn::learn(ledger, observed, now));
    events.extend(learn::advance_reform(ledger, observed, now));
    let plan = Plan::make(&World {
        ledger,
        observed,
        now,
    });
    events.extend(follow::follow_plan(ledger, &plan, now));
    Round {
        plan,
        events,
        has_adopted_cluster,
    }
}
