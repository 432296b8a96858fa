//! The policy's queues: how they are read, who may use them, and when.

use adm_controllers::model::block::Reason;
use adm_controllers::model::diagnostic::Level;
use adm_controllers::model::names::QueueName;
use adm_controllers::model::time::Timestamp;
use adm_controllers::state::observed::State;
use adm_controllers::state::queues::{Priority, Queues, Rejection};
use adm_controllers::workflows::maintenance::Submission;
use adm_controllers::workflows::request::{self, Refusal, Request, Restart};

use crate::access::{caller, policy, read};
use crate::sim::{Borrower, NOTHING, Sim, ada};

const HOUR: u64 = 3_600_000;
/// 5 January 1970.
const MONDAY: u64 = 4 * 24 * HOUR;

pub fn queues(scheduling: &str) -> Queues {
    policy(&format!("scheduling: {scheduling}")).queues
}

#[test]
fn a_mistake_in_the_queues_is_named_with_its_line() {
    for (text, cause) in [
        ("queues: {a.b: }", "`a.b` cannot be a queue"),
        (
            "queues: {default: {queues: {a: }}}",
            "`default` cannot be a queue",
        ),
        ("queues: {a: {weight: -1}}", "no valid `weight`"),
        ("queues: {a: {weight: NaN}}", "no valid `weight`"),
        ("queues: {a: {capacity: 5}}", "no field `capacity`"),
        (
            "{scheduler: capacity, queues: {a: {capacity: 70}, b: {capacity: 40}}}",
            "add up to 110",
        ),
        (
            "{scheduler: capacity, queues: {a: {capacity: 70, maxCapacity: 60}}}",
            "no valid `maxCapacity`",
        ),
        ("{scheduler: capacity, queues: {a: }}", "`capacity`"),
        ("scheduler: fifo", "fifo"),
        ("windows: [Mon 25:00-26:00]", "is no window"),
        ("placement: [{queue: nowhere}]", "no queue `nowhere`"),
    ] {
        let (policy, diagnostics) = read(&format!("scheduling:\n  {text}"));
        let found = diagnostics
            .iter()
            .any(|fault| fault.at.line == 2 && fault.message.contains(cause));
        assert!(policy.is_none() && found, "{text}: {diagnostics:?}");
    }
    let (_, diagnostics) = read("scheduling: {queues: {a: {submit: ada}}}");
    assert!(
        diagnostics[0].level == Level::Warning
            && diagnostics[0].message.contains("keeps nobody out")
    );
}

#[test]
fn rights_reach_down_the_tree_and_a_stop_does_too() {
    let queues = queues(
        "{submit: '', administer: '', queues: {
            ops: {submit: ' ops', queues: {day: , night: {administer: cy}}},
            old: {submit: '*', state: stopped, queues: {a: }}}}",
    );
    let place =
        |queue: &str, user, groups| queues.place(Some(&queue.into()), &caller(user, groups), &[]);
    assert_eq!(place("root.ops.day", "bo", &["ops"]), Ok("ops.day".into()));
    assert_eq!(place("ops.night", "cy", &[]), Ok("ops.night".into()));
    for closed in ["ops.day", "default"] {
        assert_eq!(
            place(closed, "cy", &[]),
            Err(Rejection::NotAllowed("cy".into(), closed.into()))
        );
    }
    assert_eq!(
        place("old.a", "cy", &[]),
        Err(Rejection::Stopped("old".into()))
    );
    assert!(matches!(
        place("ops", "bo", &["ops"]),
        Err(Rejection::NoQueue(..))
    ));
}

#[test]
fn the_first_rule_that_gives_a_queue_places_and_a_full_queue_refuses() {
    let queues = queues(
        "{placement: [{user: bo, queue: night}, {queue: people.%user}, {queue: '%group'}],
          queues: {night: {maxOperations: 1}, ops: , people: {queues: {a_dot_b: , bo: }}}}",
    );
    for (user, groups, queue) in [
        ("bo", &["ops"][..], "night"),
        ("a.b", &["ops"], "people.a_dot_b"),
        ("cy", &["x", "ops"], "ops"),
        ("cy", &[], "default"),
    ] {
        assert_eq!(
            queues.place(None, &caller(user, groups), &[]),
            Ok(queue.into())
        );
    }
    assert_eq!(
        queues.place(None, &caller("bo", &[]), &[&"night".into()]),
        Err(Rejection::Full("night".into(), 1))
    );
}

#[test]
fn a_window_may_pass_midnight_and_the_end_of_the_week() {
    let queues =
        queues("{queues: {a: {windows: ['Sat-Mon 22:00-04:00', 'Wednesday 12:00-13:00']}}}");
    for (hour, opens) in [(3, 3), (4, 22), (27, 27), (28, 60), (61, 5 * 24 + 22)] {
        let found = queues.opens(&QueueName::parse("a"), Timestamp(MONDAY + hour * HOUR));
        assert_eq!(found, Timestamp(MONDAY + opens * HOUR), "{hour}");
    }
}

#[test]
fn outside_a_window_no_turn_begins_but_repairs_do() {
    let mut sim = Sim::live();
    sim.load_queues("{windows: ['01:00-02:00']}");
    let mut borrower = Borrower::asking(&mut sim, "default", &["h2"]);
    sim.edit("data: warn", "data: info");
    sim.container("h3/metanode").state = State::Stopped;
    assert_eq!(sim.settle(), ["start h3/metanode"]);
    sim.assert_waits("h1/datanode", Reason::OutsideWindow);
    assert_eq!(borrower.beat(&mut sim).window_opens, Some(Timestamp(HOUR)));
    sim.now.0 = HOUR;
    assert_eq!(sim.settle().len(), 3);
}

#[test]
fn a_resource_names_its_queue_and_a_stopped_one_holds_its_rollout() {
    let mut sim = Sim::live();
    sim.load_queues("{queues: {storage: {state: stopped}}}");
    sim.edit("{name: datas}", "{name: datas, queue: storage}");
    assert_eq!(sim.settle(), NOTHING);
    sim.edit("meta: warn, data: warn", "meta: info, data: info");
    assert_eq!(sim.settle().len(), 3);
    sim.assert_waits("h1/datanode", Reason::Queued);
    sim.load_queues("{}");
    assert_eq!(sim.settle().len(), 3);
    assert!(sim.cycle.plan.warnings[0].contains("no queue storage"));
}

#[test]
fn an_operation_is_steered_by_its_owner_and_its_queues_administrators() {
    let mut sim = Sim::live();
    sim.load_queues("{administer: '', queues: {a: {administer: ' leads'}}}");
    let restart = Restart {
        instances: [sim.instance("h1/datanode").key].into(),
        queue: Some("a".into()),
        ..Restart::default()
    };
    request::grant(
        &mut sim.ledger,
        Request::Restart(restart),
        &caller("bo", &[]),
        sim.now,
    )
    .unwrap();
    let raise = Request::Prioritize {
        operation: 1,
        priority: Priority::High,
    };
    for request in [raise.clone(), Request::Pause(1), Request::Kill(1)] {
        assert!(matches!(
            request::grant(&mut sim.ledger, request, &caller("cy", &[]), sim.now),
            Err(Refusal::NotTheirs { .. })
        ));
    }
    request::grant(&mut sim.ledger, raise, &caller("cy", &["leads"]), sim.now).unwrap();
    request::grant(
        &mut sim.ledger,
        Request::Kill(1),
        &caller("bo", &[]),
        sim.now,
    )
    .unwrap();
    assert_eq!(
        (sim.settle(), sim.ledger.operations[0].priority),
        (vec![], Priority::High)
    );
}

#[test]
fn a_queue_that_is_in_use_cannot_be_dropped() {
    let mut sim = Sim::live();
    sim.load_queues("{queues: {a: }}");
    Borrower::submit(
        &mut sim,
        Submission {
            queue: Some("a".into()),
            ..Submission::default()
        },
        &ada(),
    )
    .unwrap();
    let refusal = request::grant(
        &mut sim.ledger,
        Request::RefreshQueues(queues("{}").into()),
        &ada(),
        sim.now,
    );
    assert_eq!(refusal, Err(Rejection::InUse(1, "a".into()).into()));
    assert!(sim.ledger.cluster.queues.is_leaf(&"a".into()));
}
