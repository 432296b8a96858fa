//! Who gets the slots.

use adm_controllers::model::block::Reason;
use adm_controllers::model::time::Timestamp;
use adm_controllers::state::queues::{Memory, Priority};
use adm_controllers::workflows::maintenance::Allocate;
use adm_controllers::workflows::scheduling::schedule::{Claim, Schedule};

use crate::queues::queues;
use crate::rollouts::three_threes;
use crate::sim::{Borrower, NOTHING, Sim, names};

/// Each is `queue/user`, and wants more slots than there are. The earlier ones are the older.
fn claims(all: &[&str]) -> Vec<Claim> {
    let claim = |(text, operation): (&&str, u64)| {
        let (queue, user) = text.split_once('/').unwrap_or((text, "ada"));
        Claim {
            operation,
            queue: queue.into(),
            user: Some(user.into()),
            group: Some(user[..1].into()),
            priority: Priority::Normal,
            submitted: Timestamp(operation),
            has_begun: false,
            used: 0,
            wanted: 1000,
        }
    };
    all.iter().zip(1..).map(claim).collect()
}

/// Hands out all slots and takes them back, `rounds` times. Gives how many each claim got.
fn deal(scheduling: &str, claims: &[Claim], budget: u64, rounds: usize) -> Vec<u64> {
    let queues = queues(scheduling);
    let mut memory = Memory::default();
    let mut got = vec![0; claims.len()];
    for _ in 0..rounds {
        let mut schedule = Schedule::new(&queues, &memory, budget, claims.to_vec(), Timestamp(0));
        for _ in 0..budget {
            let may = |claim: &usize| {
                schedule
                    .require_admitted(*claim)
                    .and(schedule.permit(*claim, true))
                    .is_ok()
            };
            let Some(next) = schedule.order().into_iter().find(may) else {
                break;
            };
            memory.apply(&schedule.take(next));
            got[next] += 1;
        }
    }
    got
}

#[test]
fn the_fair_scheduler_divides_by_weight_within_the_minimums_and_maximums() {
    for (scheduling, all, expected) in [
        (
            "{queues: {a: {weight: 3}, b: }}",
            &["a", "b"][..],
            &[9, 3][..],
        ),
        (
            "{queues: {a: {weight: 3, max: 2}, b: }}",
            &["a", "b"],
            &[2, 10],
        ),
        (
            "{queues: {a: {weight: 3}, b: {min: 8}}}",
            &["a", "b"],
            &[4, 8],
        ),
        (
            "{queues: {a: {queues: {x: , y: }}, b: }}",
            &["a.x", "a.y", "b"],
            &[3, 3, 6],
        ),
        ("{queues: {a: }}", &["a/bo", "a/bo", "a/cy"], &[4, 4, 4]),
        (
            "{pools: user, queues: {a: }}",
            &["a/bo", "a/bo", "a/cy"],
            &[3, 3, 6],
        ),
        (
            "{pools: group, queues: {a: }}",
            &["a/bo", "a/bea", "a/cy"],
            &[3, 3, 6],
        ),
        (
            "{maxRunningPerQueue: 1, queues: {a: , b: {maxRunning: 2}}}",
            &["a", "a", "b", "b"],
            &[6, 0, 3, 3],
        ),
        (
            "{maxRunningPerUser: 1, maxRunningOfUsers: {cy: 2}, queues: {a: }}",
            &["a/bo", "a/bo", "a/cy", "a/cy"],
            &[4, 0, 4, 4],
        ),
    ] {
        assert_eq!(
            deal(scheduling, &claims(all), 12, 1),
            expected,
            "{scheduling}"
        );
    }
}

#[test]
fn the_capacity_scheduler_lends_idle_slots_and_limits_users() {
    let with = |settings| {
        format!(
            "{{scheduler: capacity, queues: {{a: {{capacity: 25, {settings}}}, b: {{capacity: 75}}}}}}"
        )
    };
    for (settings, all, expected) in [
        ("userLimitFactor: -1", &["a", "b"][..], &[3, 9][..]),
        ("userLimitFactor: -1", &["a"], &[12]),
        ("userLimitFactor: -1, maxCapacity: 50%", &["a"], &[6]),
        ("userLimitFactor: 1", &["a"], &[3]),
        ("userLimitFactor: 3", &["a/bo", "a/cy"], &[9, 3]),
        (
            "userLimitFactor: -1, userLimitPercent: 25",
            &["a/bo", "a/bo", "a/cy"],
            &[6, 0, 6],
        ),
    ] {
        assert_eq!(
            deal(&with(settings), &claims(all), 12, 1),
            expected,
            "{settings}"
        );
    }
}

#[test]
fn adms_own_work_neither_waits_for_a_limit_on_running_nor_counts_against_it() {
    let mut claims = claims(&["default"; 3]);
    (claims[0].user, claims[2].user) = (None, None);
    assert_eq!(deal("{maxRunning: 1}", &claims, 12, 1), [4, 4, 4]);
}

#[test]
fn a_priority_is_a_weight_to_the_fair_scheduler_and_a_rank_to_the_other() {
    let mut claims = claims(&["default/bo", "default/cy"]);
    claims[1].priority = Priority::High;
    assert_eq!(deal("{}", &claims, 12, 1), [4, 8]);
    assert_eq!(deal("{scheduler: capacity}", &claims, 12, 1), [0, 12]);
}

#[test]
fn with_one_slot_queues_take_turns_by_weight_and_none_is_left_out() {
    let abc = claims(&["a", "b", "c"]);
    assert_eq!(
        deal(
            "{queues: {a: {weight: 3}, b: {weight: 2}, c: }}",
            &abc,
            1,
            60
        ),
        [30, 20, 10]
    );
    let capacities =
        "{scheduler: capacity, queues: {a: {capacity: 50}, b: {capacity: 30}, c: {capacity: 20}}}";
    assert_eq!(deal(capacities, &abc, 1, 60), [30, 18, 12]);
    let got = deal("{queues: {a: {min: 1}, b: , c: {weight: 0}}}", &abc, 1, 300);
    assert!(got[0] > got[1] && got[1] > got[2] && got[2] > 0, "{got:?}");
}

#[test]
fn a_rollout_and_a_program_take_turns_for_one_slot() {
    let mut sim = Sim::live();
    sim.masters.leader = "h3".into();
    sim.load_queues("{queues: {patching: }}");
    let mut borrower = Borrower::asking(&mut sim, "patching", &["h1", "h2", "h3"]);
    assert_eq!(borrower.granted(&mut sim), ["h1"]);
    sim.edit("meta: warn", "meta: info");
    sim.edit("data: warn", "data: info");
    assert_eq!(sim.settle(), NOTHING);
    let waiting = &sim.status.queues[1].operations[0];
    assert!(
        waiting.owner.is_none()
            && waiting
                .waits_for
                .as_ref()
                .unwrap()
                .message
                .contains("lent to operation 1")
    );
    for (back, next) in [("h1", "h2"), ("h2", "h3")] {
        borrower.release(&mut sim, &[back]);
        let orders = sim.settle();
        let elsewhere = orders
            .iter()
            .filter(|order| order.starts_with("restart") && !order.contains(back));
        assert!(
            elsewhere.count() <= 1 && orders.iter().any(|order| order.starts_with("restart")),
            "{orders:?}"
        );
        assert_eq!(borrower.granted(&mut sim), [next]);
    }
}

#[test]
fn preemption_takes_back_a_grant_that_is_unused_and_only_asks_for_one_in_use() {
    for is_told in [false, true] {
        let mut sim = three_threes("maxUnavailable: 2");
        sim.load_queues("{queues: {greedy: , urgent: {min: 1, preemptAfter: {belowMin: 15s}}}}");
        let mut greedy = Borrower::asking(&mut sim, "greedy", &["h4", "h7"]);
        assert_eq!(sim.settle().len(), 1);
        if is_told {
            greedy.beat(&mut sim);
        }
        let mut urgent = Borrower::asking(&mut sim, "urgent", &["h2"]);
        assert_eq!(urgent.granted(&mut sim), NOTHING);
        sim.now.0 += 15_000;
        assert_eq!(urgent.granted(&mut sim).is_empty(), is_told);
        let reply = greedy.beat(&mut sim);
        assert_eq!(
            (reply.held.len(), !reply.wanted_back.is_empty()),
            (1 + usize::from(is_told), is_told)
        );
        if is_told {
            let request = Allocate {
                asks: Some(names(&["h5"])),
                releases: names(&["h4"]),
                ..Allocate::default()
            };
            greedy.allocate(&mut sim, request).unwrap();
            assert_eq!(urgent.granted(&mut sim), ["h2"]);
            assert_eq!(
                greedy.beat(&mut sim).waiting[0].block.reason,
                Reason::NoSlot
            );
        }
    }
}
