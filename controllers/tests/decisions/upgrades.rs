//! Changes of CubeFS's version.

use adm_controllers::model::block::Reason;

use crate::folder::Folder;
use crate::sim::{NOTHING, Sim};

fn live(version: &str) -> Sim {
    Sim::formed(Folder::small().edit("  vars:", &format!("  image: cfs:{version}\n  vars:")))
        .with_volume()
}

/// What is done to each role, in order, with repeats left out.
fn phases(sim: &mut Sim) -> Vec<String> {
    let mut orders = sim.settle();
    orders.retain(|order| !order.starts_with("handover"));
    orders.iter_mut().for_each(|order| {
        *order = ["h1/", "h2/", "h3/"]
            .iter()
            .fold(order.clone(), |text, host| text.replace(host, ""))
    });
    orders.dedup();
    orders
}

#[test]
fn each_version_has_its_order_and_a_safe_downgrade_takes_it_backwards() {
    for (from, to, order) in [
        ("v3.5.0", "v3.5.2", ["master", "metanode", "datanode"]),
        ("v3.5.2", "v3.5.3", ["master", "datanode", "metanode"]),
        ("v3.5.3", "v3.6.0", ["master", "metanode", "datanode"]),
        ("v3.5.3", "v3.5.2", ["metanode", "datanode", "master"]),
    ] {
        let mut sim = live(from);
        sim.edit(from, to);
        assert_eq!(
            phases(&mut sim),
            order.map(|role| format!("restart {role}")),
            "{from} to {to}"
        );
        sim.assert_ready();
    }
}

#[test]
fn a_skipped_hop_or_an_unsafe_downgrade_is_refused_with_the_way_that_works() {
    for (from, to, way) in [
        ("v3.3.2", "v3.5.3", "v3.4.0, then v3.5.0, then v3.5.3"),
        ("v3.5.1", "v3.4.0", "v3.5.0 or later"),
        ("v3.5.3", "v3.5.1", "v3.5.2 or later"),
        ("v3.6.0", "v3.7.0", "3.7"),
    ] {
        let mut sim = live(from);
        sim.edit(from, to);
        assert_eq!(sim.settle(), NOTHING);
        sim.assert_held("h1/master", Reason::UpgradeRefused);
        assert!(
            sim.block("h1/master").to_string().contains(way),
            "{}",
            sim.block("h1/master")
        );
    }
}

#[test]
fn the_media_step_needs_approval_and_comes_between_masters_and_nodes() {
    let mut sim = live("v3.4.0");
    sim.edit("v3.4.0", "v3.5.0");
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h1/master", Reason::AwaitingApproval);
    sim.approve();
    assert_eq!(
        phases(&mut sim),
        [
            "restart master",
            "configure master",
            "restart datanode",
            "restart metanode"
        ]
    );
    sim.assert_ready();
    assert_eq!(
        (
            sim.masters.media_type,
            &sim.applied("h1/master").config["legacyDataMediaType"]
        ),
        (Some(1), &1.into())
    );
}

#[test]
fn metanodes_cross_into_3_4_with_the_old_snapshot_format_and_then_drop_it() {
    let mut sim = live("v3.3.2");
    sim.edit("v3.3.2", "v3.4.0");
    while sim.next_orders() != ["restart h1/metanode"] {}
    assert_eq!(
        sim.applied("h1/metanode").config["raftSyncSnapFormatVersion"],
        0
    );
    assert_eq!(
        sim.settle()
            .iter()
            .filter(|order| order.ends_with("metanode"))
            .count(),
        2 + 3
    );
    assert!(
        !sim.applied("h1/metanode")
            .config
            .contains_key("raftSyncSnapFormatVersion")
    );
    sim.assert_ready();
}

#[test]
fn a_node_that_has_run_a_newer_series_is_not_rolled_back() {
    let mut sim = live("v3.3.2");
    sim.fatal_level = Some("debug");
    sim.revise(|folder| {
        folder
            .edit("v3.3.2", "v3.4.0")
            .edit("meta: warn", "meta: debug")
    });
    assert_eq!(
        sim.settle()
            .iter()
            .filter(|order| order.ends_with("node"))
            .count(),
        1
    );
    assert!(
        sim.block("h2/metanode")
            .message
            .contains("cannot be rolled back")
    );
    assert_eq!(sim.applied("h1/metanode").image.as_str(), "cfs:v3.4.0");
}

#[test]
fn no_node_or_client_gets_ahead_of_the_masters() {
    let mut sim = live("v3.4.0");
    let gateway = "{apiVersion: cubefs.adm/v1, kind: ObjectNode, metadata: {name: s3}, spec: {image: 'cfs:v3.5.0', deploy: [{host: h1}]}}";
    sim.revise(|folder| folder.with("s3.yaml", gateway));
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h1/objectnode", Reason::UpgradeRefused);
}
