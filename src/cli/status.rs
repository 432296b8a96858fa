//! `adm status`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};
use std::time::Duration;

use adm_controllers::block::{Block, Reason};
use adm_controllers::diagnostic::Level;
use adm_controllers::git::{Origin, Repository};
use adm_controllers::manifest::Files;
use adm_controllers::names::list;
use adm_controllers::preflight::Finding;
use adm_controllers::status::{InstanceStatus, Removed, SourceStatus, Status};
use adm_controllers::writes::refusal::Refusal;
use anyhow::Result;
use clap::Args;

use super::output::{Format, clear_screen, roughly, say};
use super::{Output, diagnostics, get, operations};
use crate::api::Client;
use crate::snapshot::Snapshot;

const LAST_WORDS_SHOWN: usize = 8;

#[derive(Args)]
pub struct Arguments {
    /// Keep showing it as it changes
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(client: &Client, Arguments { watch, output }: Arguments) -> Result<()> {
    let mut snapshot = client.status().await?;
    if !watch {
        return output.print(&snapshot, || text(&snapshot, output));
    }
    loop {
        let is_terminal = io::stdout().is_terminal();
        if is_terminal && output.format.is_none_or(|format| format == Format::Wide) {
            clear_screen()?;
        }
        let after = if is_terminal { "" } else { "\n\n---" };
        output.print_next(&snapshot, || format!("{}{after}", text(&snapshot, output).trim_end()))?;
        let shown = snapshot.clone();
        while (&snapshot.status, snapshot.operator_running) == (&shown.status, shown.operator_running) {
            tokio::time::sleep(Duration::from_millis(250)).await;
            snapshot = client.status().await?;
        }
    }
}

pub async fn show(client: &Client) -> Result<()> {
    say(text(&client.status().await?, Output { format: None }))
}

/// What to say of a status that does not come from a running operator.
pub fn staleness(snapshot: &Snapshot) -> Option<String> {
    let age = roughly(Duration::from_secs(snapshot.age_seconds));
    match &snapshot.leader {
        Some(leader) => Some(format!("This is a standby. The leader, {leader}, saw this {age} ago.")),
        None if snapshot.operator_running => None,
        None => Some(format!("No operator is running. This is what the last one saw {age} ago.")),
    }
}

fn text(snapshot: &Snapshot, output: Output) -> String {
    let status = &snapshot.status;
    let state = if status.ready {
        "Ready"
    } else if status.stalled {
        "Stalled"
    } else {
        "Reconciling"
    };
    let name = status.cluster.as_ref().map_or(String::new(), |name| format!(" {name}"));
    let ready = status.instances.iter().filter(|instance| instance.ready).count();
    let mut head = format!(
        "Cluster{name}: {state} (revision {}, {ready}/{} instances ready)",
        status.revision,
        status.instances.len()
    );
    head += &data_troubles(status);
    head.extend(staleness(snapshot).map(|text| format!("\n{text}")));
    head.extend(status.source.as_ref().map(source_text));
    head.extend(status.operations.iter().map(|operation| format!("\n{}", operations::headline(operation))));
    let tables = (!status.instances.is_empty())
        .then(|| [get::resource_table(&status.resources, output), get::instance_table(&status.instances, output)]);
    [head].into_iter().chain(tables.into_iter().flatten()).chain([problems(status)]).collect::<Vec<_>>().join("\n\n")
}

/// A further line of a headline for each volume that cannot be written, and each fault that partitions have.
pub fn data_troubles(status: &Status) -> String {
    let line = |Refusal { volume, cause, .. }: &Refusal| format!("\nVolume/{volume} cannot be written: {cause}");
    let partitions = status.unhealthy_partitions.iter().map(|partitions| format!("\n{partitions}"));
    status.unwritable_volumes.iter().map(line).chain(partitions).collect()
}

fn source_text(SourceStatus { contact, commits }: &SourceStatus) -> String {
    let Repository { url, reference, path } = &contact.repository;
    let line = |origin: &Option<Origin>| match origin {
        Some(Origin { commit, author, subject, .. }) => format!("{} {subject} ({author})", commit.short()),
        None => "none".into(),
    };
    let (seen, applied) = (line(&commits.seen), line(&commits.applied));
    format!("\nSource: {url}, ref {reference}, path {path}\n  Last seen:    {seen}\n  Last applied: {applied}")
}

/// Everything that is wrong, holds first. Instances with the same trouble share an entry.
pub fn problems(status: &Status) -> String {
    let mut groups: BTreeMap<(bool, String), Vec<&InstanceStatus>> = BTreeMap::new();
    for instance in &status.instances {
        if let Some(block) = instance.block.as_ref().filter(|block| block.reason != Reason::AwaitingTurn) {
            groups.entry((!block.is_hold(), block_text(block))).or_default().push(instance);
        }
    }
    let mut text = diagnostics::render(&status.diagnostics, &Files::new());
    let own = status.summary().filter(|summary| matches!(summary.reason, Reason::InvalidManifests | Reason::NoLease));
    text.extend(own.map(|summary| format!("{}\n\n", summary.message)));
    if let Some(waiting) = &status.waiting {
        text += &format!("The manifests\n{}", block_text(&waiting.hold()));
        text.extend(waiting.approvals.iter().map(|what| format!("  It cannot be undone: {what}\n")));
    }
    for ((_, trouble), instances) in groups {
        text += &format!("{}\n{trouble}", list(instances.iter().map(|instance| instance.label())));
        let words = instances.first().map_or(&[][..], |instance| &instance.last_words);
        text.extend(words[words.len().saturating_sub(LAST_WORDS_SHOWN)..].iter().map(|line| format!("  | {line}\n")));
    }
    for (id, condition) in status.storage_conditions().filter(|(_, it)| it.reason != Reason::AwaitingTurn) {
        text += &format!("{id}\n  {}: {}\n", condition.reason, condition.message);
    }
    let warnings =
        status.instances.iter().flat_map(|instance| instance.warnings.iter().map(move |warning| (instance, warning)));
    text.extend(warnings.map(|(instance, warning)| format!("warning: {}: {warning}\n", instance.label())));
    text.extend(status.warnings.iter().map(|warning| format!("warning: {warning}\n")));
    text.extend(warnings_of(&status.findings));
    for Removed { instance, paths } in &status.removed {
        text += &format!("{instance} has left {}; `adm purge {instance}` erases that\n", list(paths));
    }
    text
}

/// Hosts with the same warning share a line. An error shows as the hold that it causes.
pub fn warnings_of(findings: &[Finding]) -> impl Iterator<Item = String> {
    let mut hosts: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| finding.level == Level::Warning) {
        hosts.entry((finding.check, &finding.message)).or_default().insert(&finding.host);
    }
    hosts.into_iter().map(|((check, message), hosts)| format!("warning[{check}]: {}: {message}\n", list(hosts)))
}

pub fn block_text(block: &Block) -> String {
    let remedy = block.remedy.as_ref().map_or(String::new(), |remedy| format!("  To go on: {remedy}\n"));
    format!("  {}: {}\n{remedy}", block.reason, block.message)
}
