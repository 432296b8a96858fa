//! A file that is lost or cut short takes no service away.

use adm_controllers::model::block::Reason;

use crate::folder::Folder;
use crate::sim::{NOTHING, Sim};
use crate::storage::PHOTOS;

fn serving() -> Sim {
    let folder = Folder::small()
        .edit("  rollout: {", "  prune: {limit: 5}\n  rollout: {")
        .declare("Volume", "photos", PHOTOS)
        .declare("ObjectNode", "s3", "{deploy: [{hosts: [h1, h2]}]}")
        .declare("LcNode", "rules", "{deploy: [{host: h4}]}")
        .declare(
            "Mount",
            "home",
            "{volume: photos, path: /mnt/photos, deploy: [{host: h3}]}",
        );
    let mut sim = Sim::new(folder);
    sim.settle();
    sim.assert_ready();
    sim
}

#[test]
fn a_resource_that_vanishes_serves_until_that_is_approved_whatever_the_prune_limit() {
    for (name, who) in [
        ("s3", "h1/objectnode"),
        ("rules", "h4/lcnode"),
        ("home", "h3/client"),
    ] {
        let mut sim = serving();
        sim.revise(|folder| folder.without(name));
        assert_eq!(sim.settle(), NOTHING, "{name}");
        sim.assert_held(who, Reason::AwaitingApproval);
        sim.lose_state();
        assert_eq!(sim.settle(), NOTHING, "{name}");
        sim.approve();
        assert!(
            sim.settle().concat().contains(&format!("delete {who}")),
            "{name}"
        );
        sim.assert_ready();
    }
}

#[test]
fn one_gateway_of_two_just_goes_and_the_last_one_waits() {
    let mut sim = serving();
    sim.edit("  prune: {limit: 5}\n", "");
    sim.edit("{hosts: [h1, h2]}]}", "{hosts: [h1]}]}");
    assert_eq!(sim.settle(), ["delete h2/objectnode"]);
    sim.edit("[{hosts: [h1]}]}", "[]}");
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h1/objectnode", Reason::AwaitingApproval);
}

#[test]
fn gateways_that_move_go_only_once_a_new_one_serves() {
    let mut sim = serving();
    sim.edit("{hosts: [h1, h2]}]}", "{hosts: [h4]}]}");
    assert_eq!(sim.settle()[0], "create h4/objectnode");
    sim.assert_ready();
}
