//! Finds the instances that a command's argument names.

use std::collections::{BTreeMap, BTreeSet};

use adm_controllers::model::diagnostic::suggest;
use adm_controllers::model::instance::Instance;
use adm_controllers::model::role::{Kind, ResourceId};
use adm_controllers::report::status::{HostStatus, InstanceStatus, ResourceStatus, Status};
use anyhow::{Context, Result, bail};

use super::get::{What, parse_what};
use crate::api::{Client, Listing};

pub enum Target<'a> {
    Resource(&'a ResourceStatus),
    Host(&'a HostStatus),
    Instance(&'a InstanceStatus),
}

impl<'a> Target<'a> {
    /// KIND/NAME, HOST, HOST/NAME, or a name that only one host has.
    pub fn find(status: &'a Status, text: &str) -> Result<Self> {
        let (what, name) = parse_what(text).map_or((None, None), |(what, name)| (Some(what), name));
        let name = name.as_deref().unwrap_or(text);
        let is_named = |id: &ResourceId| {
            what == Some(What::Resources(Some(id.kind))) && id.name.as_str() == name
        };
        if let Some(resource) = status.resources.iter().find(|one| is_named(&one.id)) {
            return Ok(Self::Resource(resource));
        }
        let host_name = if what == Some(What::Hosts) {
            name
        } else {
            text
        };
        if let Some(host) = status
            .hosts
            .iter()
            .find(|one| one.name.as_str() == host_name)
        {
            return Ok(Self::Host(host));
        }
        let label = if what == Some(What::Instances) {
            name
        } else {
            text
        };
        let found = by_label(status.instances.iter(), |one| one.label(), label);
        found
            .map(Self::Instance)
            .context("give KIND/NAME, HOST/NAME or HOST, as `adm status` lists them")
    }

    pub fn includes(&self, instance: &InstanceStatus) -> bool {
        match self {
            Self::Resource(ResourceStatus { id, .. }) => match id.kind {
                Kind::Cluster => true,
                Kind::Zone => instance.zone == id.name,
                kind => instance.role.kind() == kind && instance.group == id.name,
            },
            Self::Host(host) => instance.host == host.name,
            Self::Instance(one) => instance.key == one.key,
        }
    }
}

pub fn instances<'a>(status: &'a Status, text: &str) -> Result<Vec<&'a InstanceStatus>> {
    let target = Target::find(status, text)?;
    Ok(status
        .instances
        .iter()
        .filter(|instance| target.includes(instance))
        .collect())
}

/// At least one, each as it was last told to be or is wanted.
pub async fn members(client: &Client, text: &str) -> Result<Vec<Instance>> {
    let keys: BTreeSet<_> = instances(&client.status().await?.status, text)?
        .iter()
        .map(|one| one.key)
        .collect();
    let all: BTreeMap<_, _> = client
        .list::<Instance>(Listing::Instances)
        .await?
        .into_iter()
        .map(|one| (one.key, one))
        .collect();
    let members: Vec<_> = all
        .into_values()
        .filter(|one| keys.contains(&one.key))
        .collect();
    Some(members)
        .filter(|members| !members.is_empty())
        .with_context(|| format!("`{text}` has no instances"))
}

/// As it was last told to be, or is wanted.
pub async fn instance(client: &Client, label: &str) -> Result<Instance> {
    by_label(
        client.list(Listing::Instances).await?,
        Instance::label,
        label,
    )
}

/// Finds `HOST/NAME`, or a bare name that only one host has.
pub fn by_label<T>(
    all: impl IntoIterator<Item = T>,
    label: impl Fn(&T) -> String,
    wanted: &str,
) -> Result<T> {
    let is_it = |(label, _): &(String, T)| {
        label == wanted
            || label
                .split_once('/')
                .is_some_and(|(_, name)| name == wanted)
    };
    let (mut found, others): (Vec<_>, Vec<_>) = all
        .into_iter()
        .map(|one| (label(&one), one))
        .partition(is_it);
    if found.iter().any(|(label, _)| *label != found[0].0) {
        bail!(
            "several hosts have `{wanted}`; {}",
            suggest("", found.iter().map(|(label, _)| label.as_str()))
        );
    }
    let missing = || {
        format!(
            "there is no `{wanted}`; {}",
            suggest(wanted, others.iter().map(|(label, _)| label.as_str()))
        )
    };
    Ok(found.pop().with_context(missing)?.1)
}
