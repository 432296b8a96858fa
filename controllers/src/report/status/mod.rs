//! What `adm status` says. Its JSON keys are a promise to users.

mod conditions;
mod instances;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use conditions::{Condition, ConditionStatus, ConditionType};
pub use instances::InstanceStatus;
pub use waits::Waits;

use self::waits::{Dating, Waiter};
use crate::model::block::{Block, Reason};
use crate::model::diagnostic::{Code, Diagnostic, Level};
use crate::model::event::Event;
use crate::model::host::Host;
use crate::model::names::{ClusterName, HostName, HostPath, ResourceName};
use crate::model::role::{Kind, ResourceId};
use crate::model::time::Timestamp;
use crate::plan::Plan;
use crate::safety::lease::{self, LeaseStatus};
use crate::safety::preflight::Finding;
use crate::safety::suspension;
use crate::safety::writes::refusal::{self, Refusal};
use crate::state::cluster::Phase;
use crate::state::observed::UnhealthyPartitions;
use crate::state::observed::git::Contact;
use crate::state::operation::{Operation, OperationKind};
use crate::state::revision::{Commits, Proposal};
use crate::state::world::World;
use crate::state::{backup, provided};
use crate::workflows::scheduling::report::QueueStatus;
use crate::workflows::{recovery, rescue};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ClusterStatus)]
pub struct Status {
    /// The manifests are valid, nothing is left to do, and CubeFS says that every instance serves.
    pub ready: bool,
    /// Something needs a person.
    pub stalled: bool,
    /// The revision in force; 0 before the first.
    pub revision: u64,
    /// `None` unless the manifests come from Git.
    pub source: Option<SourceStatus>,
    /// A newer revision that needs approval.
    pub waiting: Option<Proposal>,
    pub cluster: Option<ClusterName>,
    /// No volume has been seen yet.
    pub bootstrapping: bool,
    pub resources: Vec<ResourceStatus>,
    pub instances: Vec<InstanceStatus>,
    pub hosts: Vec<HostStatus>,
    /// Of the manifests as last read.
    pub diagnostics: Vec<Diagnostic>,
    /// Those that have not ended.
    pub operations: Vec<Operation>,
    /// The root first, which counts all slots.
    pub queues: Vec<QueueStatus>,
    /// The id of the plan that waits, or else of the one in force.
    pub plan: String,
    /// What of that plan waits for `adm approve`.
    pub approvals: Vec<String>,
    /// Those of the approvals that are for downtime.
    #[serde(default)]
    pub downtime: Vec<String>,
    /// Declared or not.
    #[serde(default)]
    pub unwritable_volumes: Vec<Refusal>,
    #[serde(default)]
    pub unhealthy_partitions: Vec<UnhealthyPartitions>,
    pub warnings: Vec<String>,
    /// Of the preflight checks and the rules that need host facts.
    pub findings: Vec<Finding>,
    /// Removed instances and disks whose files are kept.
    pub removed: Vec<Removed>,
    pub last_backup: Option<backup::Backup>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SourceStatus {
    #[serde(flatten)]
    pub contact: Contact,
    #[serde(flatten)]
    pub commits: Commits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Removed {
    /// `HOST/NAME`.
    pub instance: String,
    pub paths: BTreeSet<HostPath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceStatus {
    #[serde(flatten)]
    pub id: ResourceId,
    pub generation: u64,
    /// Its own spec says `suspend: true`.
    pub suspended: bool,
    pub instances: usize,
    pub ready_instances: usize,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostStatus {
    pub name: HostName,
    #[schema(value_type = String, format = Ipv4)]
    pub ip: Ipv4Addr,
    pub zone: ResourceName,
    pub nodeset: ResourceName,
    pub labels: BTreeMap<String, String>,
    /// `None` if it has not been contacted: adm leaves a host without instances alone.
    pub reachable: Option<bool>,
    /// By `adm host lost`.
    pub lost: bool,
    pub message: Option<String>,
}

impl Status {
    /// Without a past, so that every wait has only just begun.
    pub fn of(world: &World<'_>, plan: &Plan) -> Self {
        Self::following(world, plan, &mut Waits::default())
    }

    /// `waits` are those of the last status, and become this one's.
    pub fn following(world: &World<'_>, plan: &Plan, waits: &mut Waits) -> Self {
        let (ledger, observed) = (world.ledger, world.observed);
        let diagnostics = match &ledger.revision {
            Some(revision) if observed.source_faults.is_empty() => revision.diagnostics.clone(),
            _ => observed.source_faults.clone(),
        };
        let (mut instances, mut dating) = (
            instances::all(world, plan),
            Dating::new(world, std::mem::take(waits)),
        );
        for instance in &mut instances {
            let Some(block) = &mut instance.block else {
                continue;
            };
            let was_held = block.is_hold();
            let dated = dating.date(Waiter::Instance(instance.key), block);
            instance.since = Some(dated.since);
            instance.hold = dated.hold;
            instance.moving &= was_held || !block.is_hold();
        }
        let refusals = refusal::all(world);
        let resources = resources(
            world,
            plan,
            &instances,
            &diagnostics,
            &refusals,
            &mut dating,
        );
        *waits = dating.waits;
        let has = |wanted: ConditionType| {
            move |resource: &ResourceStatus| {
                resource
                    .conditions
                    .iter()
                    .any(|condition| condition.holds(wanted))
            }
        };
        let suspensions = suspension::resources(ledger)
            .map(|id| format!("{id} is suspended: adm takes no action on its instances"));
        let outage = observed.git.as_ref().and_then(Contact::warning);
        let waiting = ledger.proposal();
        Self {
            ready: resources.iter().all(has(ConditionType::Ready)),
            stalled: resources.iter().any(has(ConditionType::Stalled)),
            revision: ledger.revision_number(),
            source: observed.git.clone().map(|contact| SourceStatus {
                contact,
                commits: ledger.cluster.commits.clone(),
            }),
            waiting: waiting.cloned(),
            cluster: ledger
                .cluster
                .formation
                .as_ref()
                .or(ledger.blueprint().map(|wanted| &wanted.formation))
                .map(|formation| formation.name.clone()),
            bootstrapping: ledger.cluster.phase != Phase::Live,
            hosts: hosts(world),
            operations: ledger.operations.open().cloned().collect(),
            plan: waiting.map_or(&plan.id, |waiting| &waiting.plan).clone(),
            approvals: waiting
                .map_or(&plan.approvals, |waiting| &waiting.approvals)
                .clone(),
            downtime: if waiting.is_some() {
                Vec::new()
            } else {
                plan.downtime.clone()
            },
            unwritable_volumes: refusals,
            unhealthy_partitions: observed.partitions.unhealthy(),
            warnings: outage
                .into_iter()
                .chain(rescue::backup::staleness(world))
                .chain(suspensions)
                .chain(plan.warnings.iter().cloned())
                .collect(),
            findings: plan.findings.clone(),
            queues: plan.turns.queues.clone(),
            last_backup: ledger.cluster.last_backup.clone(),
            removed: (ledger.cluster.leftovers.iter())
                .map(|kept| Removed {
                    instance: kept.instance.label(),
                    paths: kept.paths.clone(),
                })
                .collect(),
            resources,
            instances,
            diagnostics,
        }
    }

    /// The Cluster's `Ready` condition, which names the most pressing trouble.
    pub fn summary(&self) -> Option<&Condition> {
        self.resources.first()?.conditions.first()
    }

    /// Whether anything is under way that no hold keeps back.
    pub fn is_moving(&self) -> bool {
        self.instances.iter().any(|instance| instance.moving)
            || self
                .storage_conditions()
                .any(|(_, it)| it.holds(ConditionType::Reconciling) && it.reason.is_motion())
    }

    /// What is amiss with users and volumes.
    pub fn storage_conditions(&self) -> impl Iterator<Item = (&ResourceId, &Condition)> {
        let storage = self
            .resources
            .iter()
            .filter(|resource| resource.id.kind.is_storage());
        storage.flat_map(|resource| {
            resource
                .conditions
                .iter()
                .skip(1)
                .map(|condition| (&resource.id, condition))
        })
    }

    /// The events that lead from `earlier` to this: instances that became ready, went down or were held.
    pub fn events_since(&self, earlier: &Self, now: Timestamp) -> Vec<Event> {
        let before: BTreeMap<_, _> = earlier
            .instances
            .iter()
            .map(|instance| (instance.key, instance))
            .collect();
        let event = |instance: &InstanceStatus| {
            let old = before.get(&instance.key);
            let was_ready = old.is_some_and(|old| old.ready);
            let is_new_hold = old.is_none_or(|old| old.hold != instance.hold);
            match &instance.block {
                Some(block) if block.is_hold() && is_new_hold => {
                    Some((block.reason, block.to_string()))
                }
                _ if instance.ready && !was_ready => Some((Reason::Ready, "it is ready".into())),
                Some(block)
                    if was_ready
                        && !instance.ready
                        && !matches!(block.reason, Reason::InProgress | Reason::Checking) =>
                {
                    Some((block.reason, block.to_string()))
                }
                _ => None,
            }
            .map(|(reason, message)| {
                Event::new(now, instance.label(), reason, message).warn_if(reason != Reason::Ready)
            })
        };
        self.instances.iter().filter_map(event).collect()
    }
}

/// When the oldest look that the status rests on began; `None` while one is missing.
pub fn evidence_since(world: &World<'_>) -> Option<Timestamp> {
    let (ledger, observed) = (world.ledger, world.observed);
    let hosts = ledger
        .instances()
        .map(|instance| &instance.host)
        .chain(recovery::further_searches(ledger).map(|(host, _)| host));
    let surveys = hosts.map(|host| observed.hosts.get(&host.access).map(|seen| seen.at));
    let reachable = ledger
        .records
        .values()
        .filter(|record| observed.view(&record.applied.host.access).is_some());
    let probes =
        reachable.map(|record| observed.tracks.get(&record.applied.key).map(|seen| seen.at));
    let masters =
        (!ledger.records.is_empty()).then(|| observed.masters.as_ref().map(|seen| seen.at));
    let catalog = (observed.masters().is_some() && !provided::storage_ids(ledger).is_empty())
        .then(|| observed.catalog.as_ref().map(|seen| seen.at));
    let volumes = observed.masters().map(|_| observed.volumes.asked());
    surveys
        .chain(probes)
        .chain(masters)
        .chain(catalog)
        .chain(volumes)
        .min()
        .unwrap_or(Some(world.now))
}

fn resources(
    world: &World<'_>,
    plan: &Plan,
    instances: &[InstanceStatus],
    diagnostics: &[Diagnostic],
    refusals: &[Refusal],
    dating: &mut Dating<'_>,
) -> Vec<ResourceStatus> {
    let mut standings = plan.standings.clone();
    for (id, block) in standings
        .iter_mut()
        .filter_map(|(id, standing)| Some((id, standing.as_mut().err()?)))
    {
        dating.date(Waiter::Resource(id.clone()), block);
    }
    let declared = world
        .ledger
        .blueprint()
        .into_iter()
        .flat_map(|blueprint| &blueprint.resources);
    let mut members: BTreeMap<ResourceId, (u64, Vec<&InstanceStatus>)> = declared
        .map(|resource| (resource.id.clone(), (resource.generation, Vec::new())))
        .collect();
    let cluster = members.keys().next().cloned().unwrap_or(ResourceId {
        kind: Kind::Cluster,
        name: "cubefs".into(),
    });
    for id in plan.standings.keys().chain([&cluster]) {
        members.entry(id.clone()).or_default();
    }
    for instance in instances {
        let zone = ResourceId {
            kind: Kind::Zone,
            name: instance.zone.clone(),
        };
        // A group that has left the manifests is listed for as long as it has instances.
        for id in [
            cluster.clone(),
            zone,
            ResourceId {
                kind: instance.role.kind(),
                name: instance.group.clone(),
            },
        ] {
            members.entry(id).or_default().1.push(instance);
        }
    }
    let invalid = diagnostics
        .iter()
        .find(|diagnostic| diagnostic.level == Level::Error)
        .map(|first| {
            let remedy = match first.code {
                Code::UnknownRef | Code::Untrusted => &first.help,
                _ => "mend them (`adm validate` lists every mistake)",
            };
            Block::hold(
                Reason::InvalidManifests,
                format!("the manifests are ignored: {first}"),
                remedy,
            )
        });
    let held = invalid.or_else(|| world.ledger.proposal().map(Proposal::hold));
    let unread = || {
        world
            .ledger
            .revision
            .is_none()
            .then(|| Block::wait(Reason::NoManifests, "waiting for manifests"))
    };
    let unleased = || match lease::status(world) {
        LeaseStatus::Waiting(block) => Some(block),
        LeaseStatus::Lost(cause) => Some(Block::wait(Reason::NoLease, cause)),
        LeaseStatus::Firm | LeaseStatus::Unopposed(_) => None,
    };
    let unwritable = || {
        let refusal = refusals.iter().find(|refusal| !refusal.full)?;
        Some(Block::wait(Reason::NotWritable, refusal.message()))
    };
    let operating = || {
        let operation = world
            .ledger
            .operations
            .open()
            .find(|it| it.program.is_none() && it.kind != OperationKind::Backup)?;
        Some(Block::wait(
            Reason::AwaitingTurn,
            format!("operation {}: {}", operation.id, operation.tally()),
        ))
    };
    // A user or a volume that only waits is less telling than the instances that it waits for.
    let unprovided = || {
        let blocks = standings
            .iter()
            .filter_map(|(id, standing)| Some((id, standing.as_ref().err()?)));
        let is_telling = |block: &Block| {
            block.is_hold() || instances.iter().all(|instance| instance.block.is_none())
        };
        let (id, block) = blocks
            .filter(|(_, block)| is_telling(block))
            .min_by_key(|(_, block)| !block.is_hold())?;
        Some(Block {
            message: format!("{id}: {}", block.message),
            ..block.clone()
        })
    };
    let mut own = (held.or_else(unread).or_else(unleased))
        .or_else(|| unprovided().filter(Block::is_hold))
        .or_else(unwritable)
        .or_else(unprovided)
        .or_else(operating);
    if let Some(block) = &mut own {
        dating.date(Waiter::Resource(cluster), block);
    }
    let status = |(id, (generation, members)): (ResourceId, (u64, Vec<&InstanceStatus>))| {
        let conditions = if id.kind.is_storage() {
            let unplanned = Err(Block::wait(Reason::AwaitingTurn, "waiting for the cluster"));
            conditions::of_storage(standings.get(&id).cloned().unwrap_or(unplanned), generation)
        } else {
            let (own, alerts) = if id.kind == Kind::Cluster {
                (own.clone(), alerts(world))
            } else {
                Default::default()
            };
            conditions::summarise(own, alerts, &members, generation)
        };
        ResourceStatus {
            conditions,
            suspended: suspension::resources(world.ledger).any(|suspended| *suspended == id),
            instances: members.len(),
            ready_instances: members.iter().filter(|instance| instance.ready).count(),
            id,
            generation,
        }
    };
    members.into_iter().map(status).collect()
}

/// The warnings of the cluster as a whole.
fn alerts(world: &World<'_>) -> Vec<(ConditionType, String)> {
    let unhealthy = world.observed.partitions.unhealthy().into_iter();
    let unhealthy =
        unhealthy.map(|partitions| (ConditionType::UnhealthyPartitions, partitions.to_string()));
    unhealthy
        .chain(
            rescue::backup::staleness(world).map(|message| (ConditionType::StaleBackup, message)),
        )
        .collect()
}

fn hosts(world: &World<'_>) -> Vec<HostStatus> {
    let mut hosts: BTreeMap<_, _> = world
        .ledger
        .records
        .values()
        .map(|record| (record.applied.key.ip, &record.applied.host))
        .collect();
    hosts.extend(
        world
            .ledger
            .cluster
            .tombstones
            .iter()
            .map(|(ip, tombstone)| (*ip, &tombstone.host)),
    );
    hosts.extend(
        world
            .ledger
            .blueprint()
            .into_iter()
            .flat_map(|blueprint| &blueprint.hosts)
            .map(|(ip, host)| (*ip, host)),
    );
    let status = |host: &Host| {
        let seen = world
            .observed
            .hosts
            .get(&host.access)
            .map(|seen| seen.value.as_ref());
        HostStatus {
            name: host.name.clone(),
            ip: host.ip,
            zone: host.zone.clone(),
            nodeset: host.nodeset.clone(),
            labels: world
                .ledger
                .blueprint()
                .and_then(|wanted| wanted.labels.get(&host.ip))
                .cloned()
                .unwrap_or_default(),
            lost: world.ledger.cluster.tombstones.contains_key(&host.ip),
            reachable: seen.map(|view| view.is_ok()),
            message: seen.and_then(Result::err).map(ToString::to_string),
        }
    };
    hosts.into_values().map(status).collect()
}
