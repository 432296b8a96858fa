//! `adm plan`: the operator's own planner, on a copy of its state.

use std::collections::BTreeMap;

use adm_controllers::advisor::rules;
use adm_controllers::block::Reason;
use adm_controllers::instance::Change;
use adm_controllers::names::list;
use adm_controllers::observed::Observed;
use adm_controllers::plan::{Action, Plan, Step};
use adm_controllers::safety::room::Moves;
use adm_controllers::world::World;
use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;

use super::output::{count, note};
use super::{Folder, Output, diagnostics, manifests, status};
use crate::api::Client;
use crate::engine::Surroundings;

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

pub async fn run(client: &Client, Arguments { folder, offline, output }: Arguments) -> Result<()> {
    let (files, mut ledger) = manifests::admit_on_trial(client, &folder.path).await?;
    let outside = Surroundings::real(&folder.path);
    let observed = if offline { Observed::default() } else { outside.look_around(&mut ledger).await };
    diagnostics::warn(ledger.revision.as_ref().map_or(&[], |revision| &revision.diagnostics), &files);
    if offline {
        diagnostics::warn(&ledger.blueprint().into_iter().flat_map(rules::not_evaluated).collect::<Vec<_>>(), &files);
    }
    for (host, fault) in observed.hosts.iter().filter_map(|(host, seen)| Some((host, seen.value.as_ref().err()?))) {
        note(format!("warning: the plan knows nothing of what is on {host}: {fault}"));
    }
    let world = World { ledger: &ledger, observed: &observed, now: outside.clock.now() };
    let mut plan = Plan::make(&world);
    plan.forecast(&world);
    for step in &mut plan.steps {
        // These pass in the course of the plan itself.
        use Reason::{AwaitingTurn, Checking, FetchingImage, MastersChanging, NoSlot, Reforming};
        step.blocked.take_if(|block| {
            matches!(block.reason, Checking | AwaitingTurn | FetchingImage | Reforming | MastersChanging | NoSlot)
        });
    }
    output.print(&plan, || text(&plan))
}

fn text(plan: &Plan) -> String {
    let mut text: String = plan.steps.iter().map(step_text).collect();
    text.extend(plan.warnings.iter().map(|warning| format!("warning: {warning}\n")));
    text.extend(status::warnings_of(&plan.findings));
    text.extend(plan.notes.iter().map(|note| format!("note: {note}\n")));
    if plan.steps.is_empty() {
        return text + "Nothing to do.";
    }
    let mut tally = BTreeMap::new();
    plan.steps.iter().for_each(|step| *tally.entry(step.action.to_string()).or_insert(0) += 1);
    let tally: Vec<_> = tally.iter().map(|(action, steps)| format!("{steps} to {action}")).collect();
    text += &format!("\nPlan {}: {}.", plan.id, tally.join(", "));
    let batches = plan.steps.iter().filter_map(|step| step.batch).max();
    text.extend(
        batches.map(|batches| format!(" Restarts take {batches} batch{}.", if batches == 1 { "" } else { "es" })),
    );
    let held = plan.steps.iter().filter(|step| step.is_held()).count();
    text.extend((held > 0).then(|| format!(" {} held.", count(held, "step"))));
    if !plan.approvals.is_empty() {
        text += &format!("\n\n{}Run `adm approve {}` to agree.", approvals_text(&plan.approvals), plan.id);
    }
    text
}

pub fn approvals_text(approvals: &[String]) -> String {
    format!("This cannot be undone:\n{}", approvals.iter().map(|what| format!("  {what}\n")).collect::<String>())
}

fn step_text(step: &Step) -> String {
    let sign = match step.action {
        Action::Create | Action::Start | Action::Join => '+',
        Action::Restart | Action::Repair | Action::Reopen | Action::Handover | Action::Configure => '~',
        Action::Stop | Action::Delete | Action::Drain | Action::Release | Action::Leave => '-',
    };
    let batch = step.batch.map_or(String::new(), |batch| format!("batch {batch}; "));
    let mut lines = vec![format!("{sign} {:<7} {}  ({batch}{})", step.action.to_string(), step.label(), step.cause)];
    for Change { key, from, to } in &step.diff {
        lines.extend(from.iter().map(|value| format!("- {key}: {value}")));
        lines.extend(to.iter().map(|value| format!("+ {key}: {value}")));
    }
    if let Some(Moves { partitions, bytes, room_left }) = step.moves {
        let room = room_left.map_or("the room left is not known yet".into(), |left| {
            format!("{} of room is then {}", ByteSize(left.unsigned_abs()), if left < 0 { "lacking" } else { "left" })
        });
        lines.push(format!("moves {} with {}; {room}", count(partitions, "partition"), ByteSize(bytes)));
    }
    if !step.volumes_at_risk.is_empty() {
        lines.push(format!("volumes that would lose a quorum: {}", list(&step.volumes_at_risk)));
    }
    let blocked = step.blocked.iter().map(|block| match block.reason {
        Reason::AwaitingApproval => "held: it needs approval".into(),
        _ => format!("{}: {block}", if block.is_hold() { "held" } else { "waits" }),
    });
    lines.extend(blocked);
    lines.join("\n      ") + "\n"
}
