//! An operator with an empty state is no bolder than the one before it.

use adm_controllers::model::block::Reason;
use adm_controllers::model::role::Role::{DataNode, Master, MetaNode};
use adm_controllers::state::observed::State;
use adm_controllers::state::operation::OperationState;
use adm_controllers::state::queues::Priority;
use adm_controllers::workflows::request::Request;
use adm_controllers::workflows::rescue::Rescue;

use crate::folder::Folder;
use crate::sim::{Borrower, Cut, Link, NOTHING, Sim, ada};

#[test]
fn nodes_that_a_restore_holds_stay_held_even_once_the_masters_have_given_those_ids_again() {
    let mut sim = Sim::live();
    sim.host("h2")
        .directory("/disk0")
        .add_entry("datapartition_7_1");
    ["h1", "h2", "h3"]
        .into_iter()
        .for_each(|host| sim.wipe_master(host));
    sim.restore_last_backup();
    sim.settle();
    sim.masters.highest_partition = 9;
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h2/datanode", Reason::UnknownToMasters);
    assert_eq!(sim.container("h2/datanode").state, State::Stopped);
}

#[test]
fn a_rebuild_is_finished_wherever_the_state_is_lost() {
    for orders in 1..8 {
        let mut sim = Sim::live();
        sim.host("h2").wipe("/disk1");
        sim.replace("h2", Some("/disk1"));
        (0..orders).for_each(|_| drop(sim.next_orders()));
        sim.lose_state();
        sim.settle();
        sim.assert_whole();
    }
}

#[test]
fn what_was_stopped_stays_stopped_until_it_is_started() {
    let mut sim =
        Sim::formed(Folder::small().declare("ObjectNode", "s3", "{deploy: [{hosts: [h1, h2]}]}"))
            .with_volume();
    let gateway = sim.instance("h2/objectnode").key;
    sim.rescue(Rescue::Stop([gateway].into()));
    assert_eq!(sim.settle(), ["stop h2/objectnode"]);
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h2/objectnode", Reason::Stopped);

    sim.rescue(Rescue::Start([gateway].into()));
    assert_eq!(sim.settle(), ["start h2/objectnode"]);
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_ready();
}

#[test]
fn a_lost_host_stays_lost_and_gets_no_new_master() {
    let four = "{hosts: [h1, h2, h3, h4]}";
    for is_drained in [false, true] {
        let mut sim = Sim::formed(
            Folder::small()
                .deploy(Master, four)
                .deploy(MetaNode, four)
                .deploy(DataNode, four),
        )
        .with_volume();
        sim.host("h3").link = Link::Down;
        sim.rescue(Rescue::DeclareLost(sim.instance("h3/master").key.ip));
        drop(if is_drained {
            sim.settle()
        } else {
            sim.next_orders()
        });
        sim.lose_state();
        sim.settle();
        sim.host("h3").link = Link::Up;
        let orders = sim.settle();
        assert!(
            orders.iter().all(|order| order.starts_with("delete h3")),
            "{orders:?}"
        );
        sim.assert_ready();
        assert_eq!(
            (sim.master_ids(), sim.host("h3").containers.len()),
            (vec![1, 2, 4], 0)
        );
        assert_eq!(sim.server("h4/datanode").listed, Some((1..=6).collect()));
    }
}

#[test]
fn a_paused_rollout_stays_paused() {
    let mut sim = Sim::live();
    sim.edit("meta: warn", "meta: info");
    sim.next_orders();
    sim.request(Request::Pause(1));
    sim.settle();
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    assert_eq!(sim.operation_states(), [OperationState::Paused]);
    sim.request(Request::Resume(1));
    sim.settle();
    sim.assert_ready();
}

#[test]
fn no_host_is_lent_before_it_is_known_what_runs_on_it() {
    for link in [Link::Hanging, Link::Down] {
        let mut sim = Sim::live();
        sim.host("h2").link = link;
        sim.lose_state();
        for _ in 0..5 {
            let entry = sim.desk().enter("h2", None, Priority::Normal, &ada());
            assert!(!entry.unwrap().done, "{link:?}");
            sim.turn();
        }
    }
}

#[test]
fn a_host_that_was_lent_stays_stopped_and_one_that_came_back_does_not() {
    let mut sim = Sim::live();
    let mut borrower = Borrower::asking(&mut sim, "default", &["h2"]);
    assert_eq!(borrower.granted(&mut sim), ["h2"]);
    borrower.release(&mut sim, &["h2"]);
    sim.settle();
    sim.lose_state();
    sim.settle();
    sim.assert_ready();

    let mut borrower = Borrower::asking(&mut sim, "default", &["h2"]);
    assert_eq!(borrower.granted(&mut sim), ["h2"]);
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_held("h2/datanode", Reason::Stopped);
    assert_eq!(sim.container("h2/master").state, State::Stopped);
}

#[test]
fn a_host_that_goes_silent_before_its_loan_is_noted_is_not_granted() {
    let mut sim = Sim::live();
    let mut borrower = Borrower::asking(&mut sim, "default", &["h2"]);
    assert_eq!(sim.next_orders().len(), 3);
    sim.turn_and_die(Cut::BeforeActing);
    sim.host("h2").link = Link::Down;
    borrower.register(&mut sim);
    assert_eq!(borrower.granted(&mut sim), NOTHING);
}

#[test]
fn a_server_that_is_started_after_a_loan_is_not_stopped_by_its_old_note() {
    let mut sim = Sim::live();
    let mut borrower = Borrower::asking(&mut sim, "default", &["h2"]);
    assert_eq!(borrower.granted(&mut sim), ["h2"]);
    borrower.release(&mut sim, &["h2"]);
    assert_eq!(sim.next_orders().len(), 3);
    sim.lose_state();
    assert_eq!(sim.settle(), NOTHING);
    sim.assert_ready();
}
