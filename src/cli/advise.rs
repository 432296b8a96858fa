//! `adm advise`.

use std::io::Write;
use std::path::Path;

use adm_controllers::kinds::resolve::{self, Past};
use adm_controllers::model::diagnostic::suggest;
use adm_controllers::model::host::Host;
use adm_controllers::model::schema;
use adm_controllers::spec::blueprint::Blueprint;
use adm_controllers::spec::manifest::Files;
use adm_controllers::state::observed::Questions;
use adm_controllers::tools::advisor::config::{self, Advice, Focus, Recommendation};
use adm_controllers::tools::advisor::{HostFacts, layout};
use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use futures_util::future::join_all;
use serde_json::json;
use similar::TextDiff;
use tempfile::NamedTempFile;

use super::output::{count, note, say};
use super::{Explained, Folder, Output, diagnostics};
use crate::hosts::Fleet;
use crate::source::folder;

#[derive(Subcommand)]
pub enum Command {
    /// Write Master, MetaNode and DataNode manifests for the hosts that need them
    Layout {
        #[command(flatten)]
        input: Input,
        /// Print them, and write nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Show recommended config values, with reasons, as a diff
    Config(Config),
}

#[derive(Args)]
pub struct Input {
    #[command(flatten)]
    folder: Folder,
    /// Contact no host, and do without their facts
    #[arg(long)]
    offline: bool,
}

#[derive(Args)]
pub struct Config {
    #[command(flatten)]
    input: Input,
    /// Make the changes in the manifests
    #[arg(long)]
    write: bool,
    /// Only the keys that depend on this one
    #[arg(long, value_name = "KEY", value_parser = known_key)]
    changed: Option<String>,
    /// Only the keys that switching on a feature calls for
    #[arg(long = "for", value_name = "FEATURE", conflicts_with = "changed")]
    feature: Option<Feature>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Feature {
    Metrics,
    FaultDomains,
    SafeDeletion,
}

fn known_key(text: &str) -> Result<String, String> {
    let name = text.rsplit('.').next().unwrap_or(text);
    let known = schema::all_keys().any(|key| key.name == name);
    known
        .then(|| name.into())
        .ok_or_else(|| suggest(name, schema::all_keys().map(|key| key.name)))
}

/// Shows why `files` are not valid.
fn refusal(files: &Files) -> anyhow::Error {
    diagnostics::warn(
        &resolve::resolve(files, &Past::default()).diagnostics,
        files,
    );
    Explained.into()
}

impl Input {
    /// The facts are `None` offline, and lack the hosts that do not answer.
    async fn read(&self) -> Result<(Files, Blueprint, Option<HostFacts>)> {
        let files = folder::read(&self.folder.path).map_err(|faults| {
            diagnostics::warn(&faults, &Files::new());
            Explained
        })?;
        let blueprint = resolve::sketch(&files).ok_or_else(|| refusal(&files))?;
        let fleet = Fleet::new(self.folder.path.clone());
        let ask = async |host: &Host| {
            let disks = blueprint
                .instances
                .iter()
                .filter(|one| one.key.ip == host.ip)
                .flat_map(|one| one.disks());
            let questions = Questions {
                paths: disks.chain([&blueprint.data_root]).cloned().collect(),
                mounts: true,
                ..Questions::default()
            };
            let facts = fleet.facts(&host.access, &questions).await;
            Some((
                host.ip,
                facts
                    .map_err(|cause| tracing::warn!("{}: {cause}", host.name))
                    .ok()?,
            ))
        };
        let facts = if self.offline {
            None
        } else {
            Some(
                join_all(blueprint.hosts.values().map(ask))
                    .await
                    .into_iter()
                    .flatten()
                    .collect(),
            )
        };
        Ok((files, blueprint, facts))
    }
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Layout { input, dry_run } => advise_layout(&input, dry_run).await,
        Command::Config(arguments) => advise_config(arguments).await,
    }
}

async fn advise_layout(input: &Input, dry_run: bool) -> Result<()> {
    let (mut files, blueprint, facts) = input.read().await?;
    let layout = layout::advise(&blueprint, facts.as_ref());
    layout
        .notes
        .iter()
        .for_each(|text| note(format!("note: {text}")));
    let names = (1..).map(|number| {
        if number == 1 {
            "layout.yaml".into()
        } else {
            format!("layout-{number}.yaml")
        }
    });
    let name: String = names
        .into_iter()
        .find(|name| !input.folder.path.join(name).exists())
        .context("no name is free")?;
    files.insert(name.as_str().into(), layout.manifests.clone());
    let resolved = resolve::resolve(&files, &Past::default());
    diagnostics::warn(&resolved.diagnostics, &files);
    let added = resolved
        .blueprint
        .context("no valid layout was found, so nothing was written")?
        .instances
        .len()
        - blueprint.instances.len();
    if dry_run || added == 0 {
        return say(if added == 0 {
            "Nothing is to be added."
        } else {
            &layout.manifests
        });
    }
    let path = input.folder.path.join(name);
    save(&path, &layout.manifests)?;
    say(format!(
        "Wrote {}, with {}. `adm check` tries the hosts.",
        path.display(),
        count(added, "instance")
    ))
}

async fn advise_config(
    Config {
        input,
        write,
        changed,
        feature,
        output,
    }: Config,
) -> Result<()> {
    let (files, blueprint, facts) = input.read().await?;
    let focus = match (feature, &changed) {
        (Some(Feature::Metrics), _) => Focus::Feature(config::Feature::Metrics),
        (Some(Feature::FaultDomains), _) => Focus::Feature(config::Feature::FaultDomains),
        (Some(Feature::SafeDeletion), _) => Focus::Feature(config::Feature::SafeDeletion),
        (None, changed) => changed.as_deref().map_or(Focus::All, Focus::Changed),
    };
    let Advice {
        recommendations,
        notes,
        files: edited,
    } = config::advise(&files, &blueprint, &facts.unwrap_or_default(), focus);
    let changes: Vec<_> = files
        .iter()
        .zip(edited.values())
        .filter(|((_, old), new)| old != new)
        .collect();
    let diff = changes.iter().map(|((name, old), new)| {
        TextDiff::from_lines(*old, *new)
            .unified_diff()
            .header(name.as_str(), name.as_str())
            .to_string()
    });
    let diff: String = diff.collect();
    if write {
        ensure!(
            folder::read(&input.folder.path).as_ref() == Ok(&files),
            "the manifests have changed meanwhile; run it again"
        );
        changes
            .iter()
            .try_for_each(|((name, _), new)| save(&input.folder.path.join(name.as_str()), new))?;
    }
    output.print(
        &json!({"recommendations": recommendations, "notes": notes, "diff": diff}),
        || {
            let verdict = match changes.len() {
                0 if recommendations.is_empty() => "Nothing to recommend.".into(),
                0 => String::new(),
                files if write => format!("Changed {}.", count(files, "file")),
                _ => "`--write` makes these changes.".into(),
            };
            let notes: String = notes.iter().map(|text| format!("note: {text}\n")).collect();
            let parts = [
                recommendations.iter().map(reason).collect(),
                diff.clone(),
                notes + &verdict,
            ];
            parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("\n")
        },
    )
}

fn reason(
    Recommendation {
        group,
        key,
        from,
        to,
        reason,
        at,
        written,
        ..
    }: &Recommendation,
) -> String {
    let from = from.as_ref().map_or("unset".into(), ToString::to_string);
    let by_hand = at.as_ref().map_or(String::new(), |at| format!(" at {at}"));
    let by_hand = if *written {
        String::new()
    } else {
        format!("  Set this one by hand{by_hand}.\n")
    };
    format!("{group} {key}: {from} -> {to}\n  {reason}\n{by_hand}")
}

/// Whole or not at all, since an operator may be watching. A symlink and the permissions stay.
fn save(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let path = path.canonicalize().unwrap_or(path.into());
        let mut file = NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
        file.write_all(text.as_bytes())?;
        let usual = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        file.as_file()
            .set_permissions(path.metadata().map_or(usual, |old| old.permissions()))?;
        anyhow::Ok(file.persist(path)?)
    };
    write()
        .map(drop)
        .with_context(|| format!("cannot write {}", path.display()))
}
