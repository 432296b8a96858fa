//! The status of each instance that is wanted or exists.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::schema::AnyOfBuilder;
use utoipa::openapi::{Object, Ref};

use super::conditions::ConditionType;
use crate::model::action::Action;
use crate::model::block::{Block, Reason};
use crate::model::diagnostic::Level;
use crate::model::instance::Instance;
use crate::model::names::{ContainerName, HostName, ImageRef, InstanceKey, ResourceName};
use crate::model::role::Role;
use crate::model::time::Timestamp;
use crate::plan::{Plan, Step};
use crate::report::alerts;
use crate::safety::preflight::Finding;
use crate::safety::{health, suspension};
use crate::spec::check::Check;
use crate::state::dirty::Dirty;
use crate::state::observed::Attempts;
use crate::state::world::World;
use crate::workflows::rollout;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceStatus {
    pub name: ContainerName,
    pub role: Role,
    pub host: HostName,
    /// CubeFS says that it serves, whatever may still be due for it.
    pub ready: bool,
    /// adm takes no action on it.
    pub suspended: bool,
    pub key: InstanceKey,
    #[schema(value_type = String)]
    pub address: SocketAddrV4,
    pub group: ResourceName,
    pub zone: ResourceName,
    pub nodeset: ResourceName,
    pub image: ImageRef,
    /// Why it is not ready, or not yet as the manifests say.
    #[serde(flatten)]
    #[schema(schema_with = wait_if_any)]
    pub block: Option<Block>,
    /// When it began to wait for that reason.
    pub since: Option<Timestamp>,
    /// Why it is held, or was before the fresh look that it now waits for.
    #[serde(skip)]
    pub hold: Option<Reason>,
    /// Something is under way for it that no hold keeps back.
    #[serde(skip)]
    pub moving: bool,
    pub warnings: Vec<String>,
    /// The condition that each warning causes.
    pub alerts: Vec<ConditionType>,
    /// It cannot be started as what it was.
    pub has_lost_directory: bool,
    /// The end of the server's output, while it keeps exiting.
    pub last_words: Vec<String>,
}

/// A flattened `None` leaves no keys, where utoipa would expect `null`.
fn wait_if_any() -> AnyOfBuilder {
    AnyOfBuilder::new()
        .item(Ref::from_schema_name(Block::name()))
        .item(Object::new())
}

impl InstanceStatus {
    /// `HOST/NAME`.
    pub fn label(&self) -> String {
        format!("{}/{}", self.host, self.name)
    }
}

/// Of the dirty instances, in order of key.
pub fn of_dirty(world: &World<'_>, plan: &Plan, dirty: &Dirty) -> Vec<InstanceStatus> {
    let mut steps: BTreeMap<InstanceKey, Vec<&Step>> = BTreeMap::new();
    for step in &plan.steps {
        steps.entry(step.key).or_default().push(step);
    }
    // What exists is shown as it is, not as it is wanted.
    let instances = dirty.instances(world.ledger).into_iter();
    let instances: BTreeMap<_, _> = instances.map(|instance| (instance.key, instance)).collect();
    let steps_of = |key| steps.get(key).map_or(&[][..], Vec::as_slice);
    instances
        .iter()
        .map(|(key, instance)| one(world, plan, instance, steps_of(key)))
        .collect()
}

fn one(world: &World<'_>, plan: &Plan, instance: &Instance, steps: &[&Step]) -> InstanceStatus {
    let (ledger, key) = (world.ledger, instance.key);
    let record = ledger.records.get(&key);
    let readiness = record.map(|record| {
        let serving = health::serving(world, record)?;
        health::require_ready(world, record, &serving).map(|()| serving.track)
    });
    let track = readiness.as_ref().and_then(|it| it.as_ref().ok().copied());
    let ready = track.is_some();
    let has_lost_directory =
        matches!(&readiness, Some(Err(block)) if block.reason == Reason::DirectoryLost);
    let (alerts, warnings) = record
        .into_iter()
        .flat_map(|record| alerts::of(world, record, track))
        .unzip();

    let failure = world.observed.steps.get(&key).and_then(Attempts::failure);
    let retrying =
        world.observed.unsettled.contains(&key) || steps.iter().any(|step| step.work.is_some());
    let due = steps.iter().map(|step| {
        step.blocked.clone().unwrap_or_else(|| {
            Block::wait(
                Reason::InProgress,
                format!("{}: {}", step.action, step.cause),
            )
        })
    });
    let new_way = ledger
        .blueprint()
        .and_then(|blueprint| blueprint.hosts.get(&key.ip))
        .filter(|host| host.access != instance.host.access);
    let is_breach = |found: &&Finding| {
        (found.check, found.level, found.key) == (Check::Rule, Level::Error, Some(key))
    };
    let broken_rule = plan.findings_by_host.on(key.ip).iter().find(is_breach);
    let returning = rollout::unfinished(world, key);
    // A crash loop needs no person while its container is about to be replaced.
    let replaced = steps
        .iter()
        .any(|step| !step.is_held() && step.action != Action::Repair);
    // Nor does it matter how one is that leaves.
    let is_passing = steps
        .iter()
        .any(|step| step.action == Action::Delete && !step.is_held());
    // The manifests may have been mended already, and then the way out is to let the rollout go on.
    let is_halted = |step: &&Step| {
        let halts = [Reason::Paused, Reason::Killed, Reason::OperationFailed];
        step.action == Action::Restart && halts.into_iter().any(|it| step.is_blocked_by(it))
    };
    let is_excused = |block: &Block| match block.reason {
        Reason::CrashLoop if steps.iter().any(is_halted) => true,
        Reason::CrashLoop => {
            replaced
                && !steps.iter().all(|step| {
                    step.action == Action::Join || step.is_blocked_by(Reason::MastersChanging)
                })
        }
        _ => is_passing,
    };
    let unready = readiness
        .and_then(Result::err)
        .filter(|block| !is_excused(block));
    let mut blocks = Vec::new();
    if retrying {
        blocks.extend(failure);
    }
    // "Its container does not exist" says less than why it is not being created.
    if unready
        .as_ref()
        .is_some_and(|block| block.reason == Reason::NotRunning)
    {
        blocks.extend(due.chain(unready));
    } else {
        blocks.extend(unready.into_iter().chain(due));
    }
    if let Some(host) = new_way {
        let unreached = world.view(host).err();
        blocks.push(unreached.unwrap_or_else(|| Block::checking(&host.name)));
    }
    blocks.extend(returning);
    blocks.extend(broken_rule.map(Finding::hold));
    // Whatever becomes of a lent host is its borrower's business, once it has been prepared.
    if let Some(lent) = ledger.operations.lent(key.ip) {
        let preparing = blocks
            .into_iter()
            .find(|block| block.reason == Reason::AwaitingClients);
        blocks = vec![preparing.unwrap_or(lent)];
    }
    if !is_passing
        && let Some(record) = record
        && let Some(stopped) = record.stoppage()
        && (world.is_stopped(record) || world.view(&instance.host).is_err())
    {
        blocks = vec![stopped];
    }
    let block = blocks
        .iter()
        .min_by_key(|block| (!block.is_hold(), block.reason == Reason::AwaitingTurn))
        .cloned();

    let container = record
        .filter(|record| !ready && !world.is_stopped(record))
        .and_then(|it| world.sight(it).ok()?.container);
    InstanceStatus {
        name: instance.name.clone(),
        role: key.role,
        host: instance.host.name.clone(),
        ready,
        suspended: suspension::of_instance(ledger, key).is_some(),
        key,
        address: key.address(),
        group: instance.group.clone(),
        zone: instance.host.zone.clone(),
        nodeset: instance.host.nodeset.clone(),
        image: instance.image.clone(),
        block,
        since: None,
        hold: None,
        moving: blocks
            .iter()
            .any(|block| !block.is_hold() && block.reason.is_motion()),
        warnings,
        alerts,
        has_lost_directory,
        last_words: container
            .map(|container| container.last_words.clone())
            .unwrap_or_default(),
    }
}
