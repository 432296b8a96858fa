//! What a person can do to an Operation, and the restarts that they ask for.

use adm_controllers::model::block::Reason;
use adm_controllers::model::role::Role::ObjectNode;
use adm_controllers::state::observed::State;
use adm_controllers::state::operation::OperationState::{Killed, Paused, Succeeded, Superseded};
use adm_controllers::workflows::request::{self, Refusal, Request};

use crate::folder::Folder;
use crate::sim::{Cut, Link, NOTHING, Sim, ada};

const DATANODES: [&str; 3] = [
    "restart h1/datanode",
    "restart h2/datanode",
    "restart h3/datanode",
];

fn rolling() -> Sim {
    let mut sim = Sim::live();
    sim.edit("data: warn", "data: info");
    assert_eq!(sim.next_orders(), DATANODES[..1]);
    sim
}

fn restart(sim: &mut Sim, all: &[&str]) {
    sim.request(Request::restart(
        all.iter().map(|who| sim.instance(who).key),
    ));
}

#[test]
fn a_pause_outlasts_an_edit_and_holds_back_no_repair() {
    let mut sim = rolling();
    sim.request(Request::Pause(1));
    sim.edit("name: metas", "name: renamed");
    sim.container("h3/datanode").state = State::Stopped;
    assert_eq!(sim.settle(), ["start h3/datanode"]);
    sim.assert_held("h2/datanode", Reason::Paused);
    assert_eq!(sim.operation_states(), [Superseded, Paused]);
    sim.request(Request::Resume(2));
    assert_eq!(sim.settle(), DATANODES[1..]);
    sim.assert_ready();
}

#[test]
fn a_kill_frees_the_slot_and_lasts_until_the_next_revision() {
    let mut sim = rolling();
    sim.server("h1/datanode").lagging = true;
    restart(&mut sim, &["h2/metanode"]);
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_waits("h2/metanode", Reason::NoSlot);
    sim.request(Request::Kill(1));
    assert_eq!(sim.settle(), ["restart h2/metanode"]);
    sim.server("h1/datanode").lagging = false;
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h2/datanode", Reason::Killed);
    sim.edit("name: metas", "name: renamed");
    assert_eq!(sim.settle(), DATANODES[1..]);
    assert_eq!(sim.operation_states(), [Killed, Succeeded, Succeeded]);
    assert_eq!(
        request::grant(&mut sim.ledger, Request::Resume(1), &ada(), sim.now),
        Err(Refusal::Overtaken(1))
    );
    assert_eq!(
        request::grant(&mut sim.ledger, Request::Pause(9), &ada(), sim.now),
        Err(Refusal::NoOperation(9))
    );
}

#[test]
fn a_failed_rollout_is_tried_again_when_resumed() {
    let mut sim = Sim::live();
    sim.fatal_level = Some("info");
    sim.edit("data: warn", "data: info");
    sim.settle();
    sim.fatal_level = None;
    sim.request(Request::Resume(1));
    assert_eq!(sim.settle(), DATANODES);
    assert_eq!(sim.operation_states(), [Succeeded]);
}

#[test]
fn a_requested_restart_is_gated_and_made_once_wherever_adm_is_killed() {
    for (cut, again) in [(Cut::BeforeActing, 0), (Cut::BeforeRecording, 1)] {
        let mut sim = Sim::live();
        sim.host("h3").link = Link::Down;
        restart(&mut sim, &["h1/datanode", "h2/datanode"]);
        assert_eq!(sim.settle(), NOTHING);
        sim.host("h3").link = Link::Up;
        while sim.forecast().steps.iter().all(|step| step.work.is_none()) {}
        sim.turn_and_die(cut);
        assert_eq!(sim.settle(), DATANODES[again..2]);
        sim.assert_ready();
        assert_eq!(
            (
                sim.operation_states(),
                sim.ledger.operations[0].owner.as_str()
            ),
            (vec![Succeeded], "ada")
        );
    }
}

#[test]
fn one_restart_serves_a_rollout_and_a_request() {
    let mut sim = Sim::live();
    sim.edit("data: warn", "data: info");
    restart(&mut sim, &["h2/datanode"]);
    assert_eq!(sim.settle(), DATANODES);
    assert_eq!(sim.operation_states(), [Succeeded; 2]);
}

#[test]
fn an_override_must_name_every_partition_at_risk_and_serves_one_stop() {
    let mut sim = Sim::live();
    sim.host("h3").link = Link::Down;
    restart(&mut sim, &["h1/datanode"]);
    let instance = sim.instance("h1/datanode").key;
    sim.request(Request::Override {
        instance,
        partitions: (1..=5).collect(),
    });
    assert_eq!(sim.settle(), NOTHING);
    sim.request(Request::Override {
        instance,
        partitions: sim.block("h1/datanode").partitions.clone(),
    });
    assert_eq!(sim.settle(), DATANODES[..1]);
    restart(&mut sim, &["h1/datanode"]);
    assert_eq!(sim.settle(), NOTHING);
}

#[test]
fn a_leader_that_will_not_hand_over_is_restarted_after_three_tries() {
    let mut sim = Sim::live();
    sim.masters.deaf = true;
    restart(&mut sim, &["h1/master"]);
    assert_eq!(
        sim.settle(),
        [&["handover h1/master"; 3][..], &["restart h1/master"]].concat()
    );
}

#[test]
fn one_gateway_stays_up() {
    let manifest = "{apiVersion: cubefs.adm/v1, kind: ObjectNode, metadata: {name: s3}, spec: {deploy: [{hosts: [h1, h2]}]}}";
    let folder = Folder::small()
        .with("s3.yaml", manifest)
        .edit("rollout: {", "rollout: {maxUnavailable: 3, ");
    let mut sim = Sim::formed(folder).with_volume();
    restart(&mut sim, &["h1/objectnode", "h2/objectnode"]);
    assert_eq!(
        sim.settle(),
        ["restart h1/objectnode", "restart h2/objectnode"]
    );
    sim.edit("hosts: [h1, h2]}]}}", "hosts: [h1]}]}}");
    assert_eq!(sim.settle(), ["delete h2/objectnode"]);
    assert!(!sim.host("h2").containers.contains_key(&ObjectNode));
}
