//! `adm describe`.

use adm_controllers::diagnostic::suggest;
use adm_controllers::event::Event;
use adm_controllers::instance::Instance;
use adm_controllers::manifest::Layer;
use adm_controllers::role::Kind;
use adm_controllers::status::{InstanceStatus, ResourceStatus, Status};
use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::{Value as Json, json};

use super::get::{self, What};
use super::output::{note, table};
use super::{Output, events, status};
use crate::api::{Client, Listing};
use crate::store::StateDirectory;

const EVENTS_SHOWN: usize = 15;

#[derive(Args)]
pub struct Arguments {
    /// KIND/NAME, HOST/NAME or HOST
    target: String,
    /// The name, if the first argument is a kind
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// Finds `HOST/NAME`, or a bare name that only one host has.
pub fn find_instance(instances: Vec<Instance>, target: &str) -> Result<Instance> {
    let labels: Vec<_> = instances.iter().map(Instance::label).collect();
    let mut found: Vec<_> =
        instances.into_iter().filter(|one| one.label() == target || one.name.as_str() == target).collect();
    if found.len() > 1 {
        bail!(
            "several hosts have `{target}`; {}",
            suggest("", found.iter().map(Instance::label).collect::<Vec<_>>().iter().map(String::as_str))
        );
    }
    found
        .pop()
        .with_context(|| format!("there is no `{target}`; {}", suggest(target, labels.iter().map(String::as_str))))
}

pub async fn run(state: &StateDirectory, Arguments { target, name, output }: Arguments) -> Result<()> {
    let client = Client::new(state);
    let snapshot = client.status().await?;
    status::staleness(&snapshot).into_iter().for_each(note);
    let status = &snapshot.status;
    let target = name.map_or(target.clone(), |name| format!("{target}/{name}"));
    let (what, name) =
        get::parse_what(&target).map_or((None, target.clone()), |(what, name)| (Some(what), name.unwrap_or_default()));

    let resource = status
        .resources
        .iter()
        .find(|one| what == Some(What::Resources(Some(one.id.kind))) && one.id.name.as_str() == name);
    let host = status.hosts.iter().find(|one| matches!(what, None | Some(What::Hosts)) && one.name.as_str() == name);
    let members = |belongs: &dyn Fn(&InstanceStatus) -> bool| {
        status.instances.iter().filter(|one| belongs(one)).cloned().collect::<Vec<_>>()
    };
    let (mut value, text, members) = if let Some(resource) = resource {
        (json!(resource), resource_text(resource), members(&|one| belongs_to(one, resource)))
    } else if let Some(host) = host {
        let text = get::host_table(std::slice::from_ref(host), output)
            + &host.message.as_ref().map_or(String::new(), |fault| format!("\n\n{fault}"));
        (json!(host), text, members(&|one| one.host == host.name))
    } else {
        let label = if what == Some(What::Instances) { &name } else { &target };
        let instance = find_instance(client.list(Listing::Instances).await?, label);
        let instance = instance.context("give KIND/NAME, HOST/NAME or HOST, as `adm status` lists them")?;
        let (value, text) = instance_details(&instance, status);
        (value, text, members(&|one| one.key == instance.key))
    };

    let subjects: Vec<_> = members.iter().map(InstanceStatus::label).chain([name]).collect();
    let whole_cluster = resource.is_some_and(|resource| resource.id.kind == Kind::Cluster);
    let mut history: Vec<Event> = client.list(Listing::Events).await?;
    history.retain(|event| whole_cluster || subjects.contains(&event.subject));
    history.drain(..history.len().saturating_sub(EVENTS_SHOWN));
    (value["members"], value["events"]) = (json!(members), json!(history));
    output.print(&value, || {
        let problems = status::problems(&Status { instances: members.clone(), ..Status::default() });
        let history: String = history.iter().map(|event| format!("  {}\n", events::line(event))).collect();
        format!("{text}\n\n{}\n\n{problems}Events:\n{history}", get::instance_table(&members, output))
    })
}

fn belongs_to(instance: &InstanceStatus, resource: &ResourceStatus) -> bool {
    match resource.id.kind {
        Kind::Cluster => true,
        Kind::Zone => instance.zone == resource.id.name,
        kind => instance.role.kind() == kind && instance.group == resource.id.name,
    }
}

fn resource_text(resource: &ResourceStatus) -> String {
    let rows = resource.conditions.iter().map(|one| {
        [format!("{:?}", one.kind), format!("{:?}", one.status), one.reason.to_string(), one.message.clone()]
    });
    format!(
        "{}, generation {}\n\n{}",
        resource.id,
        resource.generation,
        table(["CONDITION", "STATUS", "REASON", "MESSAGE"], usize::MAX, rows)
    )
}

fn instance_details(instance: &Instance, status: &Status) -> (Json, String) {
    let mut value = json!(status.instances.iter().find(|one| one.key == instance.key));
    (value["config"], value["home"]) = (json!(instance.config), json!(instance.home));
    let row = |(key, value): (&String, &Json)| {
        let origin = instance.lineage.sources.get(key).map_or("adm".into(), |(layer, at)| {
            format!("{at} ({})", if *layer == Layer::Role { "role" } else { "deploy entry" })
        });
        [key.clone(), origin, value.to_string()]
    };
    let config = table(["KEY", "SET BY", "VALUE"], usize::MAX, instance.config.iter().map(row));
    let (label, host) = (instance.label(), &instance.host);
    (
        value,
        format!(
            "{label}, of {}\nImage: {}\nFiles: {} on {}\n\n{config}",
            instance.resource(),
            instance.image,
            instance.home,
            host.access
        ),
    )
}
