use adm_controllers::workflows::scheduling::formulas::{
    Contender, Sharer, fair_shares, user_limit,
};
use serde::Deserialize;
use serde_json::{Value as Json, from_value, json};

use crate::Outcome;

pub fn divide(_: &Json, case: &Json) -> Outcome {
    #[derive(Deserialize)]
    struct Queue {
        weight: f64,
        min: u64,
        max: Option<u64>,
        active: Option<bool>,
    }
    let sharer = |Queue {
                      weight,
                      min,
                      max,
                      active,
                  }| Sharer {
        weight,
        min,
        max,
        is_active: active != Some(false),
    };
    let sharers: Vec<_> = Vec::deserialize(&case["queues"])?
        .into_iter()
        .map(sharer)
        .collect();
    Ok([
        json!(fair_shares(from_value(case["total"].clone())?, &sharers)),
        case["expected"].clone(),
    ])
}

pub fn order(_: &Json, case: &Json) -> Outcome {
    #[derive(Deserialize)]
    struct Queue {
        name: String,
        used: u64,
        demand: u64,
        min: u64,
        weight: f64,
        start: u64,
    }
    let contender = |Queue {
                         name,
                         used,
                         demand,
                         min,
                         weight,
                         start,
                     }| Contender {
        name,
        used,
        demand,
        min,
        weight,
        start,
        credit: 0.0,
    };
    let mut contenders: Vec<_> = Vec::deserialize(&case["queues"])?
        .into_iter()
        .map(contender)
        .collect();
    contenders.sort_by(Contender::compare);
    Ok([
        contenders
            .into_iter()
            .map(|contender| contender.name)
            .collect(),
        case["expected_order"].clone(),
    ])
}

pub fn limit_user(_: &Json, case: &Json) -> Outcome {
    let number = |key| u64::deserialize(&case[key]);
    let limit = user_limit(
        number("capacity")?,
        number("queue_used")?,
        number("users")?,
        number("min_user_limit_percent")?,
    );
    Ok([json!(limit), case["expected_limit"].clone()])
}
