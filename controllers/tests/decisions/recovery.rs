//! Lost state, and a second operator.

use adm_controllers::model::block::Reason;
use adm_controllers::model::role::Role::{DataNode, Master};
use adm_controllers::safety::lease::{self, LeaseStatus};
use adm_controllers::state::cluster::Phase;
use adm_controllers::state::observed::lease::Answer;
use adm_controllers::state::observed::{Seen, State};
use adm_controllers::state::queues::Priority;
use adm_controllers::state::world::World;

use crate::folder::Folder;
use crate::sim::{Link, NOTHING, Sim, ada};

/// Its ids and ports are not those that its manifests would give a fresh cluster.
fn with_a_past() -> Sim {
    let mut sim = Sim::formed(
        Folder::small().deploy(DataNode, "{hosts: [h1, h2, h3], config: {listen: 18000}}"),
    )
    .with_volume();
    sim.revise(|folder| {
        folder
            .deploy(Master, "{hosts: [h2, h3, h4]}")
            .deploy(DataNode, "{hosts: [h1, h2, h3]}")
    });
    sim.approve();
    sim.settle();
    sim.assert_ready();
    sim
}

#[test]
fn an_empty_state_recovers_ids_and_ports_and_touches_nothing() {
    let mut sim = with_a_past();
    let (cluster, applied) = (sim.ledger.cluster.clone(), sim.ledger.records.clone());
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_ready();
    assert_eq!(
        (&sim.ledger.cluster.uuid, sim.ledger.cluster.phase),
        (&cluster.uuid, Phase::Live)
    );
    for (key, old) in applied.iter() {
        let new = &sim.ledger.records[key];
        assert_eq!((&new.id, &new.applied.hash), (&old.id, &old.applied.hash));
    }
    assert_eq!(sim.status.removed.len(), 1);
    sim.revise(|folder| folder.deploy(Master, "{selector: {}}"));
    sim.settle();
    assert_eq!(sim.masters.voters, [2, 3, 4, 5].into());
}

fn without_cluster(text: &str) -> String {
    let (_, rest) = text.split_once("---").unwrap();
    let levels = ["master", "meta", "data"].map(|name| format!("${{ vars.{name} }}"));
    levels
        .iter()
        .fold(rest.to_owned(), |text, level| text.replace(level, "warn"))
}

#[test]
fn an_empty_state_lends_no_host_for_want_of_the_cluster_manifest() {
    let mut sim = Sim::live();
    sim.revise(|folder| folder.map(without_cluster));
    sim.lose_state();
    for _ in 0..10 {
        let entry = sim.desk().enter("h2", None, Priority::Normal, &ada());
        assert!(!entry.unwrap().done);
        sim.turn();
    }
}

#[test]
fn an_empty_state_makes_no_second_cluster_for_want_of_the_cluster_manifest() {
    let mut sim = Sim::live();
    let uuid = sim.ledger.cluster.uuid.clone();
    sim.revise(|folder| folder.map(without_cluster));
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h1/master", Reason::NotOurs);
    assert!(sim.block("h1/master").message.contains("no Cluster"));

    sim.revise(|_| Folder::small());
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_ready();
    assert_eq!(sim.ledger.cluster.uuid, uuid);
}

#[test]
fn a_host_that_is_down_during_recovery_is_recovered_when_it_is_back() {
    let mut sim = with_a_past();
    sim.host("h3").link = Link::Down;
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    sim.host("h3").link = Link::Up;
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_ready();
}

#[test]
fn a_wiped_master_does_not_pass_for_a_new_one_after_recovery() {
    let mut sim = Sim::live();
    sim.host("h3").wipe("/var/lib/cubefs/demo/master-17010");
    sim.host("h3").containers.remove(&Master);
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h3/master", Reason::DirectoryLost);
}

fn answer(sim: &mut Sim, answers: [Answer; 3]) -> LeaseStatus {
    for (host, value) in lease::places(&sim.ledger).into_keys().zip(answers) {
        sim.observed.note_lease(host, Seen { at: sim.now, value });
    }
    lease::status(&World::new(&sim.ledger, &sim.observed, sim.now))
}

#[test]
fn a_rivals_lease_is_waited_out_unless_it_is_renewed() {
    let held = |until| Answer::Held {
        by: "rival".into(),
        until,
    };
    let mut sim = Sim::live();
    sim.container("h1/datanode").state = State::Stopped;
    assert!(matches!(
        answer(&mut sim, [Answer::Granted, held(1), held(1)]),
        LeaseStatus::Waiting(_)
    ));
    assert_eq!(sim.settle(), NOTHING);
    assert!(matches!(
        answer(&mut sim, [Answer::Granted, held(1), held(2)]),
        LeaseStatus::Lost(_)
    ));
    assert_eq!(
        answer(&mut sim, [Answer::Granted, Answer::Granted, held(3)]),
        LeaseStatus::Firm
    );
    assert_eq!(sim.settle(), ["start h1/datanode"]);
}

#[test]
fn without_most_of_the_lease_adm_repairs_and_stops_nothing() {
    let mut sim = Sim::live();
    sim.container("h1/metanode").state = State::Stopped;
    sim.edit("data: warn", "data: info");
    answer(
        &mut sim,
        [
            Answer::Granted,
            Answer::Failed("full".into()),
            Answer::Failed("full".into()),
        ],
    );
    assert_eq!(sim.settle(), ["start h1/metanode"]);
    sim.assert_waits("h1/datanode", Reason::NoLease);
}
