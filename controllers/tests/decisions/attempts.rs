//! The order of a program's calls, and who may make them.

use adm_controllers::model::names::Digest;
use adm_controllers::state::operation::OperationState::{Accepted, Failed};
use adm_controllers::state::program::{Constraints, FinalStatus, Registration};
use adm_controllers::workflows::maintenance::{
    Allocate, AttemptToken, Fault, FaultCode, Stage, Submission,
};

use crate::access::caller;
use crate::sim::{Borrower, Sim, ada, names};

#[test]
fn an_attempt_goes_through_its_stages_and_only_its_owner_gets_the_token_in_the_right_one() {
    let (mut sim, bo) = (Sim::live(), caller("bo", &[]));
    let submission = Submission {
        key: Some("once".into()),
        ..Submission::default()
    };
    let mut borrower = Borrower::submit(&mut sim, submission.clone(), &bo).unwrap();
    assert_eq!(sim.desk().submit(submission, &bo).unwrap().id, 1);
    let token = borrower.token.clone();
    let stages = |sim: &mut Sim| {
        sim.desk()
            .report(1, &bo)
            .map(|report| (report.state, report.attempt))
            .unwrap()
    };
    assert_eq!(
        sim.desk().issue(token.clone(), &bo),
        Err(Fault::NotLaunched(Stage::Submitted))
    );

    sim.turn();
    assert_eq!(stages(&mut sim), (Stage::Accepted, Stage::Launched));
    assert!(matches!(
        sim.desk().issue(token.clone(), &ada()),
        Err(Fault::Forbidden(_))
    ));
    sim.desk().issue(token.clone(), &bo).unwrap();
    assert_eq!(
        borrower.allocate(&mut sim, Allocate::default()),
        Err(Fault::NotRegistered)
    );
    assert_eq!(
        borrower.finish(&mut sim, FinalStatus::Succeeded),
        Err(Fault::NotRegistered)
    );
    assert!(
        sim.desk()
            .register(
                &token,
                Registration {
                    port: Some(-2),
                    ..Registration::default()
                }
            )
            .is_err()
    );

    borrower.register(&mut sim);
    assert_eq!(stages(&mut sim), (Stage::Running, Stage::Running));
    assert_eq!(
        sim.desk().register(&token, Registration::default()),
        Err(Fault::AlreadyRegistered)
    );
    assert_eq!(
        sim.desk().issue(token, &bo),
        Err(Fault::NotLaunched(Stage::Running))
    );
    let forged = AttemptToken {
        operation: 1,
        digest: Digest::of(&"guess"),
    };
    assert_eq!(
        sim.desk()
            .allocate(&forged, Allocate::default())
            .unwrap_err()
            .code(),
        FaultCode::AttemptNotFound
    );

    for status in [FinalStatus::Failed, FinalStatus::Succeeded] {
        borrower.finish(&mut sim, status).unwrap();
    }
    let report = sim.desk().report(1, &bo).unwrap();
    assert_eq!(
        (report.state, report.final_status),
        (Stage::Finished, Some(FinalStatus::Failed))
    );
    assert_eq!(
        borrower
            .allocate(&mut sim, Allocate::default())
            .unwrap_err()
            .code(),
        FaultCode::AttemptNotFound
    );
}

#[test]
fn a_replay_gets_the_same_reply_and_its_body_is_ignored() {
    let mut sim = Sim::live();
    let mut borrower = Borrower::asking(&mut sim, "default", &["h2"]);
    sim.settle();
    let reply = borrower.beat(&mut sim);
    assert_eq!((reply.response_id, reply.granted.len()), (2, 1));
    borrower.response_id = 1;
    assert_eq!(borrower.release(&mut sim, &["h2"]), reply);
    for stale in [0, 3] {
        let request = Allocate {
            response_id: stale,
            ..Allocate::default()
        };
        assert_eq!(
            sim.desk().allocate(&borrower.token, request),
            Err(Fault::InvalidResponseId(2))
        );
    }
    assert_eq!(borrower.beat(&mut sim).held, names(&["h2"]));
}

#[test]
fn a_call_that_is_refused_changes_nothing() {
    let mut sim = Sim::live();
    Borrower::asking(&mut sim, "default", &["h2"]).granted(&mut sim);
    let mut borrower = Borrower::asking(&mut sim, "default", &[]);
    let (before, asks) = (sim.ledger.clone(), Some(names(&["h3"])));
    let limited = |max_hosts| {
        Some(Constraints {
            max_hosts,
            ..Constraints::default()
        })
    };
    for (request, cause) in [
        (
            Allocate {
                asks: Some(names(&["h3", "h33"])),
                ..Allocate::default()
            },
            "no host `h33`",
        ),
        (
            Allocate {
                asks: asks.clone(),
                releases: names(&["h2"]),
                ..Allocate::default()
            },
            "lent to operation 1",
        ),
        (
            Allocate {
                asks: asks.clone(),
                constraints: limited(Some(2)),
                ..Allocate::default()
            },
            "at once is 1",
        ),
        (
            Allocate {
                asks,
                constraints: limited(Some(0)),
                ..Allocate::default()
            },
            "allows nothing",
        ),
    ] {
        let refusal = borrower
            .allocate(&mut sim, request)
            .unwrap_err()
            .to_string();
        assert!(refusal.contains(cause) && sim.ledger == before, "{refusal}");
    }
    assert_eq!(borrower.beat(&mut sim).response_id, 2);
}

#[test]
fn the_clock_runs_from_the_launch_and_a_refused_call_resets_it() {
    let mut sim = Sim::live();
    sim.load_queues("{maxRunning: 1}");
    let submission = Submission {
        expiry_seconds: Some(10),
        ..Submission::default()
    };
    let [mut first, _] =
        [(); 2].map(|()| Borrower::submit(&mut sim, submission.clone(), &ada()).unwrap());
    sim.turn();
    sim.desk().issue(first.token.clone(), &ada()).unwrap();
    for _ in 0..3 {
        sim.settle();
        assert_eq!(
            first.allocate(&mut sim, Allocate::default()),
            Err(Fault::NotRegistered)
        );
    }
    assert!(
        sim.desk()
            .report(2, &ada())
            .unwrap()
            .diagnostics
            .contains("runs the most operations")
    );
    for states in [
        [Accepted, Accepted],
        [Failed, Accepted],
        [Failed, Accepted],
        [Failed, Failed],
    ] {
        sim.turn();
        assert_eq!(sim.operation_states(), states);
        sim.now.0 += if states[0] == Failed { 6000 } else { 10_000 };
    }
}
