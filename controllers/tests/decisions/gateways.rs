//! Which gateways a user may be sent to.

use adm_controllers::report::gateways;
use adm_controllers::workflows::request::Request;
use adm_controllers::workflows::rescue::Rescue;

use crate::folder::Folder;
use crate::sim::{Borrower, Sim};

fn two() -> Sim {
    Sim::formed(Folder::small().declare("ObjectNode", "s3", "{deploy: [{hosts: [h2, h4]}]}"))
        .with_volume()
}

#[track_caller]
fn assert_offers(sim: &Sim, hosts: &[&str], cause: &str) {
    let gateways = gateways::list(&sim.ledger);
    assert_eq!(
        gateways
            .candidates
            .iter()
            .map(|it| it.host.name.as_str())
            .collect::<Vec<_>>(),
        hosts
    );
    assert_eq!(gateways.unavailable.len(), 2 - hosts.len());
    assert!(
        gateways
            .unavailable
            .iter()
            .all(|it| it.cause.contains(cause)),
        "{:?}",
        gateways.unavailable
    );
}

#[test]
fn a_gateway_is_left_out_from_the_moment_that_its_stop_is_asked_for() {
    let mut sim = two();
    assert_offers(&sim, &["h2", "h4"], "");
    sim.request(Request::Rescue(Rescue::Stop(
        [sim.applied("h2/objectnode").key].into(),
    )));
    assert_offers(&sim, &["h4"], "about to stop");
    sim.settle();
    assert_offers(&sim, &["h4"], "stopped on purpose");
}

#[test]
fn a_gateway_comes_last_once_its_host_is_asked_for_and_is_left_out_while_that_is_lent() {
    let mut sim = two();
    let mut borrower = Borrower::asking(&mut sim, "default", &["h2"]);
    assert_offers(&sim, &["h4", "h2"], "");
    assert_eq!(borrower.granted(&mut sim), ["h2"]);
    assert_offers(&sim, &["h4"], "h2 is lent");
    borrower.release(&mut sim, &["h2"]);
    sim.settle();
    assert_offers(&sim, &["h2", "h4"], "");
}
