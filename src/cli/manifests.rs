//! `adm validate` and `adm render`, which need no host and no state.

use std::path::Path;

use adm_controllers::kinds::resolve::{self, Past, Resolved};
use adm_controllers::model::diagnostic::Level;
use adm_controllers::model::instance::Instance;
use adm_controllers::safety::preflight::rules;
use adm_controllers::spec::manifest::Files;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::revision::Cause;
use adm_controllers::workflows::admission::waiting;
use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::output::count;
use super::{Explained, Folder, Output, diagnostics};
use crate::api::Client;
use crate::clock::{Clock, SystemClock};
use crate::source::folder;
use crate::store::random_uuid;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    pub(super) folder: Folder,
    #[command(flatten)]
    pub(super) output: Output,
}

fn resolve_fresh(path: &Path) -> (Files, Resolved) {
    match folder::read(path) {
        Ok(files) => {
            let mut resolved = resolve::resolve(&files, &Past::default());
            resolved
                .diagnostics
                .extend(resolved.blueprint.iter().flat_map(rules::not_evaluated));
            (files, resolved)
        }
        Err(diagnostics) => (
            Files::new(),
            Resolved {
                blueprint: None,
                diagnostics,
            },
        ),
    }
}

/// The stored ledger with the folder put in force, in memory only. Mistakes are shown.
pub async fn admit_on_trial(client: &Client, path: &Path) -> Result<(Files, Ledger)> {
    let mut ledger = stored_or_new(client).await?;
    Ok((rehearse(&mut ledger, path)?.0, ledger))
}

pub async fn stored_or_new(client: &Client) -> Result<Ledger> {
    Ok(client
        .ledger_if_any()
        .await?
        .unwrap_or_else(|| Ledger::new(random_uuid())))
}

/// Also gives the cause for which an operator would have the folder wait for approval.
pub fn rehearse(ledger: &mut Ledger, path: &Path) -> Result<(Files, Option<Cause>)> {
    let reading = folder::read(path);
    let files = reading.clone().unwrap_or_default();
    match reading.and_then(|files| waiting::rehearse(ledger, files, SystemClock.now())) {
        Ok(cause) => Ok((files, cause)),
        Err(faults) => {
            diagnostics::warn(&faults, &files);
            Err(Explained.into())
        }
    }
}

pub fn validate(arguments: &Arguments) -> Result<()> {
    let (
        files,
        Resolved {
            blueprint,
            diagnostics,
        },
    ) = resolve_fresh(&arguments.folder.path);
    let errors = diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.level == Level::Error)
        .count();
    let warnings = count(diagnostics.len() - errors, "warning");
    let verdict = match &blueprint {
        Some(valid) => format!(
            "The manifests are valid: {} on {}, {warnings}.",
            count(valid.instances.len(), "instance"),
            count(valid.hosts.len(), "host")
        ),
        None => format!(
            "The manifests are not valid: {}, {warnings}.",
            count(errors, "error")
        ),
    };
    let printed = arguments
        .output
        .print(&json!({ "diagnostics": diagnostics }), || {
            diagnostics::render(&diagnostics, &files) + &verdict
        });
    ensure!(blueprint.is_some(), Explained);
    printed
}

pub fn render(arguments: &Arguments) -> Result<()> {
    let (
        files,
        Resolved {
            blueprint,
            diagnostics,
        },
    ) = resolve_fresh(&arguments.folder.path);
    diagnostics::warn(&diagnostics, &files);
    let instances = blueprint.ok_or(Explained)?.instances;
    let listed: Vec<_> = instances
        .iter()
        .map(|instance| rendered(instance))
        .collect();
    let text = |instance: &Instance| {
        format!(
            "# {} ({}, {})\n{}\n",
            instance.label(),
            instance.resource(),
            instance.image,
            instance.config_text()
        )
    };
    arguments.output.print(&json!({ "instances": listed }), || {
        instances.iter().map(|instance| text(instance)).collect()
    })
}

pub fn rendered(instance: &Instance) -> serde_json::Value {
    let host = &instance.host;
    json!({
        "name": instance.name, "role": instance.role(), "group": instance.group,
        "host": host.name, "zone": host.zone, "nodeset": host.nodeset,
        "image": instance.image, "config": instance.config,
    })
}
