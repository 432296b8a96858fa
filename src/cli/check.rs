//! `adm check`: the preflight checks and the site's rules, with facts from the hosts.

use std::collections::BTreeSet;

use adm_controllers::model::diagnostic::Level;
use adm_controllers::safety::preflight::{self, Finding};
use adm_controllers::state::world::World;
use anyhow::{Result, ensure};
use serde_json::json;

use super::manifests::{self, Arguments};
use super::output::count;
use super::{Explained, diagnostics};
use crate::api::Client;
use crate::engine::Surroundings;

pub async fn run(client: &Client, Arguments { folder, output }: Arguments) -> Result<()> {
    let (files, mut ledger) = manifests::admit_on_trial(client, &folder.path).await?;
    let outside = Surroundings::real(&folder.path);
    let observed = outside.look_around(&mut ledger).await;
    diagnostics::warn(
        ledger
            .revision
            .as_ref()
            .map_or(&[], |revision| &revision.diagnostics),
        &files,
    );
    let mut findings = preflight::findings(&World::new(&ledger, &observed, outside.clock.now()));
    findings.sort_by_key(|finding| finding.level);
    let errors = findings
        .iter()
        .filter(|finding| finding.level == Level::Error)
        .count();
    let printed = output.print(&json!({ "findings": findings }), || {
        // A host whose SSH settings change is looked at both ways.
        let hosts: BTreeSet<_> = ledger.instances().map(|instance| instance.key.ip).collect();
        let hosts = count(hosts.len(), "host");
        let warnings = count(findings.len() - errors, "warning");
        format!(
            "{}Checked {hosts}: {}, {warnings}.",
            findings.iter().map(text).collect::<String>(),
            count(errors, "error")
        )
    });
    ensure!(errors == 0, Explained);
    printed
}

fn text(
    Finding {
        level,
        check,
        host,
        message,
        help,
        ..
    }: &Finding,
) -> String {
    format!("{host}: {level}[{check}]: {message}\n  help: {help}\n\n")
}
