//! All about one instance.

use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::topology::{State, Usage};
use crate::model::change::Change;
use crate::model::diagnostic::Position;
use crate::model::instance::{Instance, Layer};
use crate::model::names::HostPath;
use crate::model::schema;
use crate::report::status::{InstanceStatus, Status};
use crate::safety::preflight::Finding;
use crate::state::world::World;

#[derive(Debug, Serialize, ToSchema)]
pub struct InstanceDetail {
    #[serde(flatten)]
    pub status: InstanceStatus,
    pub state: State,
    pub home: HostPath,
    pub usage: Option<Usage>,
    /// As it was last told to be, or is wanted.
    pub config: Vec<Setting>,
    /// What the revision in force has yet to change.
    pub changes: Vec<Change>,
    /// Of itself and of its host.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Setting {
    pub key: String,
    /// `None` for a secret.
    #[schema(value_type = Value)]
    pub value: Option<Json>,
    pub layer: Origin,
    pub at: Option<Position>,
    pub about: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ConfigLayer)]
pub enum Origin {
    /// adm works it out, and nobody may set it.
    Derived,
    /// adm chose it, since nobody set it.
    Default,
    Role,
    DeployEntry,
}

impl InstanceDetail {
    /// `label` is `HOST/NAME`.
    pub fn of(world: &World<'_>, status: &Status, label: &str) -> Option<Self> {
        let own = status
            .instances
            .iter()
            .find(|instance| instance.label() == label)?;
        let applied = world.ledger.records.get(&own.key).map(|it| &it.applied);
        let wanted = world.ledger.wanted(own.key);
        // Where nothing changes, the revision in force knows better on which lines the keys are set.
        let instance = applied
            .filter(|old| wanted.is_none_or(|new| new.hash != old.hash))
            .or(wanted)?;
        let concerns_it = |finding: &&Finding| {
            finding
                .key
                .map_or(finding.host == own.host, |key| key == own.key)
        };
        Some(Self {
            status: own.clone(),
            state: State::of(own),
            home: instance.home.clone(),
            usage: Usage::of(world, own.key),
            config: instance
                .config
                .iter()
                .map(|(key, value)| Setting::of(instance, key, value))
                .collect(),
            changes: wanted
                .map(|wanted| instance.changes_to(wanted))
                .unwrap_or_default(),
            findings: status
                .findings
                .iter()
                .filter(concerns_it)
                .cloned()
                .collect(),
        })
    }
}

impl Setting {
    fn of(instance: &Instance, key: &str, value: &Json) -> Self {
        let known = schema::key(instance.role(), key);
        let source = instance.lineage.sources.get(key);
        let is_secret = instance
            .secrets
            .values()
            .any(|reference| reference.key == key);
        Self {
            key: key.into(),
            value: (!is_secret).then(|| value.clone()),
            layer: match source {
                Some((Layer::Role, _)) => Origin::Role,
                Some((Layer::DeployEntry, _)) => Origin::DeployEntry,
                None if known.is_some_and(|known| known.derived_from.is_some()) => Origin::Derived,
                None => Origin::Default,
            },
            at: source.map(|(_, at)| at.clone()),
            about: known.map(|known| known.about),
        }
    }
}
