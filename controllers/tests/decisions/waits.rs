//! Slow hosts work, and no wait goes on for ever without a word.

use std::time::Duration;

use adm_controllers::model::block::Reason;
use adm_controllers::state::dirty::Dirty;
use adm_controllers::state::observed::State;

use crate::sim::{Link, Sim};

#[test]
fn a_rollout_gets_past_a_host_whose_every_survey_takes_longer_than_evidence_lasts() {
    let mut sim = Sim::live();
    sim.host("h2").slowness = Duration::from_secs(12);
    sim.edit("meta: warn", "meta: info");
    for _ in 0..5 {
        sim.settle();
    }
    sim.assert_ready();
    assert_eq!(sim.applied("h2/metanode").config["logLevel"], "info");
}

#[test]
fn a_look_that_never_comes_stalls_the_rollout_until_it_does() {
    let mut sim = Sim::live();
    sim.host("h1").link = Link::Hanging;
    sim.settle();
    sim.edit("meta: warn", "meta: info");
    sim.settle();
    assert!(!sim.status.stalled);
    (0..130).for_each(|_| drop(sim.turn()));
    sim.assert_held("h1/metanode", Reason::Checking);
    assert!(
        sim.block("h1/metanode")
            .message
            .contains("has not changed in over 2m")
    );

    sim.host("h1").link = Link::Up;
    sim.settle();
    sim.assert_ready();
}

#[test]
fn a_node_that_the_masters_have_dropped_is_stalled_with_the_command_that_helps() {
    let mut sim = Sim::live();
    sim.server("h1/metanode").listed = None;
    sim.settle();
    sim.assert_waits("h1/metanode", Reason::NotRegistered);
    sim.now.0 += 301_000;
    sim.settle();
    sim.assert_held("h1/metanode", Reason::NotRegistered);
    assert!(
        sim.block("h1/metanode")
            .to_string()
            .contains("adm restart h1/")
    );
}

#[test]
fn a_wait_that_becomes_a_hold_during_a_fresh_look_is_told_of() {
    let mut sim = Sim::live();
    let container = sim.container("h1/metanode");
    (container.state, container.restarts) = (State::Restarting, 1);
    sim.turn();
    sim.assert_waits("h1/metanode", Reason::CrashLoop);

    // Docker has started it again, and no probe has reached that run.
    sim.host("h1").link = Link::Hanging;
    let views = sim.observed.hosts.values_mut();
    for view in views.filter_map(|seen| seen.value.as_mut().ok()) {
        for container in &mut view.containers {
            container.state = State::Running;
        }
    }
    sim.turn();
    sim.assert_waits("h1/metanode", Reason::Checking);

    let before = sim.status.clone();
    sim.host("h1").link = Link::Up;
    sim.container("h1/metanode").restarts = 3;
    sim.turn();
    sim.assert_held("h1/metanode", Reason::CrashLoop);
    let events = sim.status.events_since(&before, Dirty::ALL, sim.now);
    let reasons: Vec<_> = events.iter().map(|event| event.reason.as_str()).collect();
    assert_eq!(reasons, ["CrashLoop"]);
}
