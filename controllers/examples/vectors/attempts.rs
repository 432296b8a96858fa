use adm_controllers::model::caller::Caller;
use adm_controllers::model::names::Digest;
use adm_controllers::model::time::Timestamp;
use adm_controllers::plan::Plan;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::program::{FinalStatus, Finish, Registration};
use adm_controllers::workflows::maintenance::session::{Answer, Session, Sessions};
use adm_controllers::workflows::maintenance::{
    Allocate, Allocation, AttemptToken, Desk, Fault, Submission,
};
use serde_json::{Value as Json, json};

use crate::Outcome;

/// Plays a case's calls to a desk. Each gives its result and its reply's id, and the last id comes at the end.
pub fn converse(_: &Json, case: &Json) -> Outcome {
    let ledger = &mut Ledger::new("vectors".into());
    let sessions = &mut Sessions::new();
    let now = Timestamp(0);
    let mut desk = Desk {
        ledger,
        sessions,
        turns: &Plan::default().turns,
        now,
        events: Vec::new(),
    };
    let token = AttemptToken {
        operation: 1,
        digest: Digest::of(&"token"),
    };
    let owner = Caller::superuser("owner".into());
    if let Some(last) = case["initial_last_id"].as_i64() {
        desk.submit(Submission::default(), &owner)?;
        desk.ledger.operations[0]
            .program
            .as_mut()
            .ok_or("there is no program")?
            .launched = true;
        desk.issue(token.clone(), &owner)?;
        let session = desk.sessions.entry(1).or_insert(Session::new(now));
        session.last = (last >= 0).then(|| Allocation {
            response_id: last,
            ..Allocation::default()
        });
    }
    let (mut found, mut expected) = (Vec::new(), Vec::new());
    for step in case["steps"].as_array().ok_or("a case has no `steps`")? {
        found.push(match call(&mut desk, &token, case, step) {
            Ok((result, id)) => json!([result, id]),
            Err(fault) => json!([fault.code(), null]),
        });
        expected.push(json!([step["expect"], step["expect_response_id"]]));
    }
    let last = desk
        .sessions
        .get(&1)
        .map(|session| session.last.as_ref().map_or(-1, |last| last.response_id));
    Ok([
        json!([found, last]),
        json!([expected, case["expected_final_last_id"]]),
    ])
}

fn call(
    desk: &mut Desk<'_>,
    token: &AttemptToken,
    case: &Json,
    step: &Json,
) -> Result<(&'static str, Option<i64>), Fault> {
    match (step["op"].as_str(), step["response_id"].as_i64()) {
        (Some("allocate"), Some(response_id)) => {
            let answer = desk
                .sessions
                .get(&1)
                .map(|session| session.answer(response_id));
            let result = if matches!(answer, Some(Ok(Answer::Replay(_)))) {
                "replay"
            } else {
                "processed"
            };
            let reply = desk.allocate(
                token,
                Allocate {
                    response_id,
                    ..Allocate::default()
                },
            )?;
            return Ok((result, Some(reply.response_id)));
        }
        (Some("register"), _) => {
            let keep_grants = case["unmanaged_and_keep_containers"] == true;
            desk.register(
                token,
                Registration {
                    keep_grants,
                    ..Registration::default()
                },
            )?;
        }
        (Some("finish"), _) => desk.finish(
            token,
            Finish {
                status: FinalStatus::Succeeded,
                diagnostics: String::new(),
            },
        )?,
        (Some("server_restart"), _) => desk.sessions.clear(),
        _ => return Ok(("no such call", None)),
    }
    Ok(("ok", None))
}
