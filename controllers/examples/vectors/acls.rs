use std::error::Error;

use adm_controllers::model::acl::Acl;
use adm_controllers::model::caller::Caller;
use adm_controllers::model::names::{QueueName, UserName};
use adm_controllers::tools::access::{AccessPolicy, SystemNames};
use serde_json::{Value as Json, from_value, json};

use crate::Outcome;

struct NoSystem;

impl SystemNames for NoSystem {
    fn is_only_a_group(&self, _: &UserName) -> bool {
        false
    }
}

fn acl(text: &Json) -> Result<Acl, Box<dyn Error>> {
    Ok(Acl::parse(text.as_str().ok_or("a case has no `acl`")?))
}

pub fn parse(_: &Json, case: &Json) -> Outcome {
    Ok([json!(acl(&case["acl"])?), case["expected"].clone()])
}

pub fn evaluate(section: &Json, case: &Json) -> Outcome {
    let (acl, mut allowed) = (acl(&case["acl"])?, Vec::new());
    for (user, groups) in section["user_groups"]
        .as_object()
        .ok_or("there is no `user_groups`")?
    {
        allowed.extend(
            acl.allows(&user.as_str().into(), &from_value(groups.clone())?)
                .then_some(user),
        );
    }
    let mut expected: Vec<String> = from_value(case["expected_allowed"].clone())?;
    expected.sort();
    Ok([json!(allowed), json!(expected)])
}

/// The case's tree goes through a policy file.
pub fn inherit(section: &Json, case: &Json) -> Outcome {
    let tree = section["trees"][case["tree"].as_str().ok_or("a case has no `tree`")?].as_object();
    let mut root = json!({});
    for (name, acls) in tree.ok_or("there is no such tree")? {
        *name
            .split('.')
            .skip(1)
            .fold(&mut root, |above, part| &mut above["queues"][part]) = acls.clone();
    }
    let (policy, faults) = AccessPolicy::read(
        &"tree".into(),
        &json!({ "scheduling": root }).to_string(),
        &NoSystem,
    );
    let queues = policy.ok_or(format!("{faults:?}"))?.queues;
    let user = from_value(case["user"].clone())?;
    let groups = from_value(case["groups"].clone())?;
    let caller = Caller {
        user,
        groups,
        superuser: false,
        primary_group: None,
        admin: false,
    };
    let queue = QueueName::parse(case["queue"].as_str().ok_or("a case has no `queue`")?);
    let submits = queues.may_submit(&queue, &caller);
    let administers = queues.may_administer(&queue, &caller);
    Ok([
        json!({"may_submit": submits, "may_administer": administers}),
        case["expected"].clone(),
    ])
}
