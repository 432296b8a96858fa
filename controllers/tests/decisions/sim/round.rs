//! A round that is checked against the full one.

use std::sync::Arc;

use adm_controllers::cycle::{Cycle, Round};
use adm_controllers::model::time::Timestamp;
use adm_controllers::report::status::Status;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::observed::Observed;

/// [`Cycle::run`]. It panics unless a round that takes every instance for dirty comes to the same.
pub fn run_checked(
    cycle: &mut Cycle,
    ledger: &mut Ledger,
    observed: &mut Observed,
    last: &Status,
    now: Timestamp,
) -> Round {
    // Without records every instance is dirty, and the round may discard what was seen.
    if cycle.dirty.is_all || ledger.records.is_empty() {
        return cycle.run(ledger, observed, last, now);
    }
    let (mut full_cycle, mut full_ledger) = (cycle.clone(), ledger.clone());
    full_cycle.dirty.is_all = true;
    let full = full_cycle.run(&mut full_ledger, observed, last, now);
    let round = cycle.run(ledger, observed, last, now);

    assert_eq!(
        cycle.plan.steps, full_cycle.plan.steps,
        "the steps differ from a full round's"
    );
    assert_eq!(
        cycle.plan, full_cycle.plan,
        "the plan differs from a full round's"
    );
    assert_eq!(
        round.status.instances, full.status.instances,
        "the instances differ from a full round's"
    );
    assert_eq!(
        round.status, full.status,
        "the status differs from a full round's"
    );
    assert_eq!(
        round.events, full.events,
        "the events differ from a full round's"
    );
    assert_eq!(
        (&ledger.records, &ledger.cluster, &ledger.operations),
        (
            &full_ledger.records,
            &full_ledger.cluster,
            &full_ledger.operations
        ),
        "the ledger differs from a full round's"
    );
    let revisions = [&*ledger, &full_ledger].map(|it| it.revision.as_ref());
    let [own, full] = revisions.map(|it| it.map(Arc::as_ptr));
    assert!(
        own == full || revisions[0] == revisions[1],
        "the revision differs from a full round's"
    );
    round
}
