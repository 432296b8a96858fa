//! The story of a run that has failed: what happened, what adm planned, and how the world was left.

use std::cell::RefCell;
use std::sync::LazyLock;

use adm_controllers::cycle::{Cycle, Round};
use adm_controllers::model::time::Timestamp;
use adm_controllers::plan::Step;
use adm_controllers::report::status::Status;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::observed::Observed;

use crate::outside::Stage;
use crate::round;
use crate::world::World;

pub static IS_ON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("ADM_TRACE").is_some());

type Lines = Vec<(u64, String)>;

thread_local! {
    /// Of the run on this thread.
    static PLANS: RefCell<Lines> = RefCell::default();
}

/// A checked round, whose plan is kept if it reads otherwise than the last.
pub fn run_round(
    cycle: &mut Cycle,
    ledger: &mut Ledger,
    observed: &mut Observed,
    last: &Status,
    now: Timestamp,
) -> Round {
    let round = round::run_checked(cycle, ledger, observed, last, now);
    let steps: String = cycle.plan.steps.iter().map(describe).collect();
    let plan = format!("plan:{steps}");
    PLANS.with_borrow_mut(|plans| {
        if plans.last().is_none_or(|(_, last)| *last != plan) {
            plans.push((now.0, plan));
        }
    });
    round
}

pub fn describe(step: &Step) -> String {
    let wait = step
        .blocked
        .as_ref()
        .map_or("now".into(), ToString::to_string);
    format!(
        "\n    {} {} ({}): {wait}",
        step.action, step.key, step.cause
    )
}

pub fn take_plans() -> Lines {
    PLANS.take()
}

pub fn history(stage: &Stage, mut lines: Lines) -> String {
    lines.extend(stage.effects.iter().cloned());
    lines.sort_by_key(|(at, _)| *at);
    let lines = lines.iter().map(|(at, line)| format!("{at} {line}\n"));
    lines.chain(ending(&stage.scene.world)).collect()
}

fn ending(world: &World) -> Vec<String> {
    let mut lines = vec![format!("voters: {:?}\n", world.masters.voters)];
    for (key, it) in &world.containers {
        let (state, loaded, started) = (it.state, &it.loaded, it.started);
        lines.push(format!(
            "{key}: {state:?} since {started}, has loaded {loaded:?}\n"
        ));
    }
    for (key, node) in &world.masters.nodes {
        lines.push(format!("{key}: {node:?}\n"));
    }
    for (name, volume) in &world.volumes.by_name {
        lines.push(format!("the client of {name} knows {:?}\n", volume.list));
    }
    lines
}
