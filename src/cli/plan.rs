//! `adm plan`: the operator's own planner, on a copy of its state.

use adm_controllers::block::Reason;
use adm_controllers::instance::Change;
use adm_controllers::observed::Observed;
use adm_controllers::plan::{Action, Plan, Step};
use adm_controllers::world::World;
use anyhow::Result;
use clap::Args;

use super::output::{count, note};
use super::{Folder, Output, diagnostics, manifests};
use crate::engine::Surroundings;
use crate::store::StateDirectory;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: Folder,
    /// Contact no host: compare with the state alone
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(state: &StateDirectory, Arguments { folder, offline, output }: Arguments) -> Result<()> {
    let (files, mut ledger) = manifests::admit_on_trial(state, &folder.path).await?;
    let outside = Surroundings::real(&folder.path);
    let observed = if offline { Observed::default() } else { outside.look_around(&mut ledger).await };
    diagnostics::warn(ledger.revision.as_ref().map_or(&[], |revision| &revision.diagnostics), &files);
    for (host, fault) in observed.hosts.iter().filter_map(|(host, seen)| Some((host, seen.value.as_ref().err()?))) {
        note(format!("warning: the plan knows nothing of what is on {host}: {fault}"));
    }
    let mut plan = Plan::make(&World { ledger: &ledger, observed: &observed, now: outside.clock.now() });
    for step in &mut plan.steps {
        // These pass in the course of the plan itself.
        step.blocked.take_if(|block| {
            matches!(block.reason, Reason::Checking | Reason::AwaitingTurn | Reason::FetchingImage | Reason::Reforming)
        });
    }
    output.print(&plan, || text(&plan))
}

fn text(plan: &Plan) -> String {
    let held = plan.held.iter().filter(|held| plan.steps.iter().all(|step| step.blocked.as_ref() != Some(held)));
    let mut text: String = plan.steps.iter().map(step_text).chain(held.map(|held| format!("held: {held}\n"))).collect();
    if plan.steps.is_empty() {
        return text + "Nothing to do.";
    }
    let actions = [Action::Create, Action::Start, Action::Restart, Action::Repair, Action::Stop, Action::Delete];
    let tally = actions.map(|action| (plan.steps.iter().filter(|step| step.action == action).count(), action));
    let tally: Vec<_> =
        tally.iter().filter(|(steps, _)| *steps > 0).map(|(steps, action)| format!("{steps} to {action}")).collect();
    text += &format!("\nPlan {}: {}.", plan.id, tally.join(", "));
    match plan.steps.iter().filter(|step| step.is_held()).count() {
        0 => text,
        held => format!("{text} {} held.", count(held, "step")),
    }
}

fn step_text(step: &Step) -> String {
    let sign = match step.action {
        Action::Create | Action::Start => '+',
        Action::Restart | Action::Repair => '~',
        Action::Stop | Action::Delete => '-',
    };
    let mut text = format!("{sign} {:<7} {}  ({})\n", step.action.to_string(), step.label(), step.cause);
    for Change { key, from, to } in &step.diff {
        text.extend(from.iter().map(|value| format!("      - {key}: {value}\n")));
        text.extend(to.iter().map(|value| format!("      + {key}: {value}\n")));
    }
    text.extend(
        step.blocked.iter().map(|block| format!("      {}: {block}\n", if block.is_hold() { "held" } else { "waits" })),
    );
    text
}
