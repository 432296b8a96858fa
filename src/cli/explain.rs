//! `adm explain`: why something is not done.

use adm_controllers::model::block::{Block, Reason};
use adm_controllers::model::names::{PartitionId, list};
use adm_controllers::model::role::ResourceId;
use adm_controllers::model::time::Timestamp;
use adm_controllers::report::status::InstanceStatus;
use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::output::{note, roughly};
use super::target::{self, Target};
use super::{Output, status};
use crate::api::Client;
use crate::clock::rfc3339;

#[derive(Args)]
pub struct Arguments {
    /// KIND/NAME, HOST/NAME or HOST [default: the whole cluster]
    target: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Explanation {
    instances: Vec<String>,
    reason: Reason,
    message: String,
    /// It passes only if a person acts.
    held: bool,
    since: Option<Timestamp>,
    partitions: Vec<PartitionId>,
    fix: Option<String>,
    /// The command that goes on at the partitions' risk.
    r#override: Option<String>,
}

impl Explanation {
    fn of(instance: &InstanceStatus, block: &Block) -> Self {
        let ids: Vec<_> = block.partitions.iter().map(ToString::to_string).collect();
        let command = || {
            format!(
                "adm override {} --partitions {}",
                instance.label(),
                ids.join(",")
            )
        };
        Self {
            instances: vec![instance.label()],
            reason: block.reason,
            message: block.message.clone(),
            held: block.is_hold(),
            since: instance.since,
            partitions: block.partitions.iter().copied().collect(),
            fix: block.remedy.clone().or(block.hint.clone()),
            r#override: (!ids.is_empty()).then(command),
        }
    }

    fn text(&self, now: Timestamp) -> String {
        let otherwise = if self.reason == Reason::AwaitingTurn {
            "see what it waits for"
        } else {
            "none; adm keeps looking"
        };
        let lines = [
            (
                if self.held { "Held" } else { "Waits" },
                Some(format!("{}: {}", self.reason, self.message)),
            ),
            (
                "Since",
                self.since
                    .map(|since| format!("{} ({} ago)", rfc3339(since), roughly(now.gap(since)))),
            ),
            (
                "Partitions",
                self.r#override.as_ref().map(|_| list(&self.partitions)),
            ),
            ("Fix", Some(self.fix.clone().unwrap_or(otherwise.into()))),
            ("At their risk", self.r#override.clone()),
        ];
        let lines = lines
            .into_iter()
            .filter_map(|(title, text)| Some(format!("  {title:<14}{}\n", text?)));
        format!("{}\n{}\n", list(&self.instances), lines.collect::<String>())
    }
}

pub async fn run(client: &Client, Arguments { target, output }: Arguments) -> Result<()> {
    let snapshot = client.status().await?;
    status::staleness(&snapshot).into_iter().for_each(note);
    let status = &snapshot.status;
    let chosen = target
        .as_ref()
        .map_or(Ok(status.instances.iter().collect()), |text| {
            target::instances(status, text)
        })?;
    let mut all: Vec<Explanation> = Vec::new();
    for new in chosen
        .into_iter()
        .filter_map(|one| Some(Explanation::of(one, one.block.as_ref()?)))
    {
        match all
            .iter_mut()
            .find(|old| (&old.message, &old.r#override) == (&new.message, &new.r#override))
        {
            Some(old) => {
                old.instances.extend(new.instances);
                old.since = old.since.min(new.since);
            }
            None => all.push(new),
        }
    }
    all.sort_by_key(|one| (!one.held, one.reason == Reason::AwaitingTurn));
    let is_own =
        |reason| all.is_empty() || reason == Reason::InvalidManifests || status.waiting.is_some();
    let cluster = status
        .summary()
        .filter(|summary| !status.ready && target.is_none() && is_own(summary.reason));
    let chosen = target
        .as_ref()
        .map(|text| Target::find(status, text))
        .transpose()?;
    let is_chosen = |id: &ResourceId| {
        chosen
            .as_ref()
            .is_none_or(|it| matches!(it, Target::Resource(one) if one.id == *id))
    };
    let storage = || status.storage_conditions().filter(|(id, _)| is_chosen(id));
    let of_storage: Vec<_> = storage()
        .map(|(id, it)| json!({"kind": id.kind, "name": id.name, "reason": it.reason, "message": it.message}))
        .collect();
    let cluster = cluster.filter(|summary| {
        of_storage.is_empty()
            || summary.reason == Reason::InvalidManifests
            || status.waiting.is_some()
    });
    let unhealthy = if target.is_none() {
        &status.unhealthy_partitions[..]
    } else {
        &[]
    };
    let json = json!({ "cluster": cluster, "explanations": all, "storage": of_storage, "unhealthyPartitions": unhealthy });
    output.print(&json, || {
        let own = cluster.map(|summary| format!("{}\n\n", summary.message));
        let storage =
            storage().map(|(id, it)| format!("{id}\n  {}: {}\n\n", it.reason, it.message));
        let partitions = unhealthy
            .iter()
            .map(|it| format!("{it}\n  {:<14}{}\n\n", "Fix", it.remedy()));
        let text: String = own
            .into_iter()
            .chain(partitions)
            .chain(storage)
            .chain(all.iter().map(|one| one.text(snapshot.observed_at)))
            .collect();
        if text.is_empty() {
            "Nothing is left to do.".into()
        } else {
            text
        }
    })
}
