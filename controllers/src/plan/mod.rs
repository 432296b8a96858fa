//! The one planner behind `plan`, `apply` and `serve`: what to do, in what order, and why.
//!
//! A plan is made afresh from the ledger and the hosts whenever either changes. Only hashes and
//! evidence decide, so a lost event costs time and never correctness.

mod estimate;
pub mod follow;
mod forecast;
mod heirs;
mod housekeeping;
pub(crate) mod images;
mod masters;
pub mod order;
mod preparation;
mod reconcile;
mod reform;
mod removal;
mod rescue;
pub mod step;
mod storage;
pub mod surveys;
mod topology;
mod turns;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use images::Fetch;
pub use order::{InstanceFiles, MarkFile, Order};
pub use step::{Heirs, Step, Work};
pub use storage::StorageStep;

use self::masters::Transition;
use self::removal::Departure;
use crate::impact::Impact;
use crate::model::action::Action;
use crate::model::block::{Block, Reason};
use crate::model::call::Call;
use crate::model::instance::Instance;
use crate::model::names::InstanceKey;
use crate::model::role::{ResourceId, Role};
use crate::safety::holds::{self, Fate};
use crate::safety::lease::{self, LeaseStatus};
use crate::safety::preflight::{self, Finding};
use crate::safety::upgrade::{self, Upgrade};
use crate::safety::usability::Tries;
use crate::safety::writes::outage;
use crate::safety::{bootstrap, consent, gate, suspension};
use crate::spec::blueprint::Blueprint;
use crate::state::cluster::Phase;
use crate::state::operation::Purpose;
use crate::state::records::Record;
use crate::state::revision::Cause;
use crate::state::world::World;
use crate::workflows::rescue::backup;
use crate::workflows::scheduling::outcome;
use crate::workflows::{drain, notes, operations, recovery};

/// After a restart, the next one waits until the manifests have been left alone for this long.
const EDITS_SETTLE: Duration = Duration::from_secs(5);
/// Edits that never cease are followed this often.
const BURST: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    /// Over the manifests and what they remove. `adm approve` takes it.
    pub id: String,
    pub steps: Vec<Step>,
    /// Of users and volumes.
    pub storage: Vec<StorageStep>,
    #[serde(skip)]
    pub(crate) standings: BTreeMap<ResourceId, storage::Standing>,
    /// What waits for `adm approve`.
    pub approvals: Vec<String>,
    /// Those of the approvals that are for downtime, and not for what cannot be undone.
    #[serde(default)]
    pub downtime: Vec<String>,
    /// In a forecast: about how long its restarts and drains will take.
    #[serde(
        default,
        rename = "estimatedSeconds",
        skip_serializing_if = "Option::is_none"
    )]
    pub estimated_seconds: Option<u64>,
    /// In a preview: why no step would be taken before `adm approve`.
    pub waits: Option<Cause>,
    /// Where CubeFS cannot do what is declared.
    pub warnings: Vec<String>,
    /// Of the preflight checks and the rules that need host facts.
    pub findings: Vec<Finding>,
    /// What a person should know of an upgrade.
    pub notes: Vec<String>,
    /// Images to bring to hosts, which always comes before anything stops.
    #[serde(skip)]
    pub fetches: Vec<Fetch>,
    /// Users and volumes to try through each gateway.
    #[serde(skip)]
    pub tries: Tries,
    #[serde(skip)]
    pub turns: outcome::Outcome,
    /// It leaves out changes that may be due, so their absence ends no pause.
    #[serde(skip)]
    pub(crate) is_partial: bool,
}

struct Planner<'a> {
    world: World<'a>,
    blueprint: &'a Blueprint,
    impact: Impact,
    upgrade: Upgrade<'a>,
    /// Set while an upgrade waits for its backup.
    backup_first: Option<Block>,
    /// Set during a burst of edits.
    settling: Option<Block>,
    transition: Option<Transition<'a>>,
    departures: Vec<Departure<'a>>,
    findings: Vec<Finding>,
    warnings: Vec<String>,
    /// Repairs and creations, which need no turn.
    steps: Vec<Step>,
    /// What comes after those, and needs no turn either.
    later: Vec<Step>,
    /// Restarts of instances that serve, and drains.
    queued: Vec<Step>,
    last: Vec<Step>,
}

impl Plan {
    /// Whether any step waits for evidence, and not for a person or for another step.
    pub fn is_busy(&self) -> bool {
        use Reason::{AwaitingTurn, HostUnreachable, Lent, OutsideWindow, Queued};
        // A host that is away is tried again by itself, and may stay away for days.
        let is_patient = |block: &Block| {
            block.is_hold()
                || matches!(
                    block.reason,
                    AwaitingTurn | HostUnreachable | Lent | Queued | OutsideWindow
                )
        };
        self.steps
            .iter()
            .any(|step| !step.blocked.as_ref().is_some_and(is_patient))
            || !self.turns.waits.values().all(is_patient)
    }

    /// Whether a step lacks nothing but fresh evidence.
    pub fn awaits_look(&self) -> bool {
        self.steps
            .iter()
            .any(|step| step.is_blocked_by(Reason::Checking))
    }

    /// Whether a step rests on the masters' diagnosis of the partitions.
    pub fn needs_diagnoses(&self) -> bool {
        self.has_loans()
            || self.steps.iter().any(|step| {
                matches!(
                    step.action,
                    Action::Restart | Action::Drain | Action::Rebuild | Action::Stop
                )
            })
    }

    /// Whether following it changes a program, so that the next plan will differ.
    pub fn has_decisions(&self) -> bool {
        !self.turns.decisions.is_empty()
    }

    /// Whether a host is wanted, or on its way to or from a program.
    fn has_loans(&self) -> bool {
        !self.turns.waits.is_empty()
    }

    pub fn make(world: &World<'_>) -> Self {
        let ledger = world.ledger;
        let Some(revision) = &ledger.revision else {
            return Self::default();
        };
        let mut planner = Planner::new(world, &revision.blueprint);
        for resource in &revision.blueprint.resources {
            let unknown = resource
                .queue
                .as_ref()
                .filter(|queue| !ledger.cluster.queues.is_leaf(queue));
            planner.warnings.extend(unknown.map(|queue| {
                format!(
                    "the policy has no queue {queue}, so {} uses `default`",
                    resource.id
                )
            }));
        }
        let reform = bootstrap::reason_to_reform(world);
        let (mut storage, mut standings) = Default::default();
        let mut is_partial = !ledger.cluster.recovery.unaccounted.is_empty();
        if reform.is_some() || matches!(ledger.cluster.phase, Phase::Stopping | Phase::Clearing) {
            planner.reform(reform.as_deref().unwrap_or("finishing what was begun"));
        } else if planner.prepare_restore() {
            is_partial = true;
        } else if revision.is_valid() {
            planner.converge();
            (storage, standings) = storage::plan(world, &revision.blueprint);
        } else {
            ledger
                .records
                .values()
                .for_each(|record| planner.reconcile(record, None));
            is_partial = true;
        }

        let Planner {
            mut steps,
            mut later,
            mut queued,
            mut last,
            impact,
            upgrade,
            findings,
            mut warnings,
            ..
        } = planner;
        let order = upgrade.order().unwrap_or(impact.order);
        let turn = |step: &Step| order.iter().position(|role| *role == step.role);
        steps.sort_by_key(|step| {
            (
                !matches!(step.action, Action::Stop | Action::Delete),
                turn(step),
                step.key,
            )
        });
        let lease_status = lease::status(world);
        let mut housekeeping = housekeeping::steps(world);
        housekeeping
            .iter_mut()
            .for_each(|step| restrain(world, &lease_status, step));
        for step in [&mut steps, &mut later, &mut queued, &mut last]
            .into_iter()
            .flatten()
        {
            housekeeping::require_noted_loss(world, &housekeeping, step)
                .unwrap_or_else(|block| step.block(block));
            restrain(world, &lease_status, step);
        }
        let is_changing = |step: &&Step| {
            matches!(step.action, Action::Join | Action::Leave) && step.work.is_some()
        };
        let pending = ledger.cluster.membership.pending.map(|change| change.key);
        let changing = pending.or(later.iter().find(is_changing).map(|step| step.key));
        let (queued, turns) = turns::take_turns(world, queued, &order, changing);
        let mut upkeep = preparation::undo(world, &turns.steered);
        let is_due = |step: &Step| step.role == Role::DataNode && !step.is_held();
        let is_calm = !ledger.is_disturbed()
            && turns.waits.is_empty()
            && ledger.operations.loans().next().is_none();
        if is_calm
            && ![&steps, &later, &queued, &upkeep]
                .into_iter()
                .flatten()
                .any(is_due)
        {
            upkeep.extend(preparation::keep_spares(world));
        }
        upkeep
            .iter_mut()
            .for_each(|step| restrain(world, &lease_status, step));
        warnings.extend(preparation::warnings(world));
        // Of an instance's steps the first is taken, so a note comes before the stop, drain or rebuild that it tells of.
        let (hopeless, housekeeping) = housekeeping
            .into_iter()
            .partition(|step| notes::is_hopeless(world, step.key));
        steps.extend([housekeeping, upkeep, later, queued, last, hopeless].concat());
        let asked = turns.outages.iter().filter(|(key, volumes)| {
            !volumes.is_empty() && !outage::allows_downtime(ledger, **key)
        });
        let downtime: Vec<_> = asked
            .map(|(key, volumes)| outage::describe(&ledger.records.label(*key), volumes))
            .collect();
        let irreversible = consent::awaited_by_revision(ledger)
            .into_iter()
            .map(|consent| consent::describe(ledger, &consent));
        Self {
            id: revision.plan_id.clone(),
            approvals: irreversible.chain(downtime.clone()).collect(),
            downtime,
            estimated_seconds: None,
            tries: storage::tries(world, &storage),
            waits: None,
            notes: upgrade.notes(),
            fetches: images::fetches(world, &steps),
            steps,
            storage,
            standings,
            findings,
            warnings,
            turns,
            is_partial,
        }
    }
}

/// Blocks a step that is suspended or on a lent host, whose Operation is halted, or for which the lease does not suffice.
fn restrain(world: &World<'_>, lease_status: &LeaseStatus, step: &mut Step) {
    let halt = match step.purpose {
        Some(purpose) if !step.is_held() => operations::halt(world.ledger, purpose),
        _ => None,
    };
    let repairs = matches!(
        step.action,
        Action::Create | Action::Start | Action::Repair | Action::Note
    ) || step.action == Action::Restart && step.purpose.is_none();
    let suspension = match step.action {
        // The master that it is listed under is only asked.
        Action::Configure => suspension::of_resources(world.ledger, |_| false),
        _ => world
            .ledger
            .operations
            .lent(step.key.ip)
            .or_else(|| suspension::of_instance(world.ledger, step.key)),
    };
    match (suspension.or(halt), lease_status) {
        (Some(block), _) => step.block(block),
        _ if step.work.is_none() => {}
        (_, LeaseStatus::Firm) => {}
        (_, LeaseStatus::Unopposed(_)) if repairs => {}
        (_, LeaseStatus::Unopposed(block) | LeaseStatus::Waiting(block)) => {
            step.block(block.clone())
        }
        (_, LeaseStatus::Lost(cause)) => step.block(Block::wait(Reason::NoLease, cause)),
    }
}

/// The first edit is followed at once. Those on its heels wait for each other, so that they share one restart.
fn settling(world: &World<'_>) -> Option<Block> {
    let (ledger, revision) = (world.ledger, world.ledger.revision.as_ref()?);
    let rollouts = ledger
        .operations
        .iter()
        .filter(|operation| operation.purpose() == Purpose::Rollout);
    let mut restarts = rollouts
        .flat_map(|operation| &operation.steps)
        .filter_map(|step| step.started);
    let is_burst = world.now.gap(revision.admitted) < EDITS_SETTLE
        && restarts.any(|at| at <= revision.admitted && world.now.gap(at) < BURST);
    is_burst.then(|| Block::wait(Reason::Settling, "waiting a few seconds for further edits"))
}

impl<'a> Planner<'a> {
    fn new(world: &World<'a>, blueprint: &'a Blueprint) -> Self {
        Self {
            world: *world,
            blueprint,
            impact: Impact::of(blueprint, world.ledger),
            upgrade: Upgrade::of(world.ledger, blueprint),
            backup_first: upgrade::awaits_backup(world.ledger, blueprint)
                .then(|| backup::wait(world)),
            settling: settling(world),
            transition: Transition::of(world),
            departures: Vec::new(),
            findings: preflight::findings(world),
            warnings: Vec::new(),
            steps: Vec::new(),
            later: Vec::new(),
            queued: Vec::new(),
            last: Vec::new(),
        }
    }

    fn converge(&mut self) {
        let (world, ledger, blueprint) = (self.world, self.world.ledger, self.blueprint);
        for record in ledger.records.values() {
            if self.retire_replaced(record) {
                continue;
            }
            match holds::fate(&world, blueprint, record) {
                Fate::Goes(cause) if ledger.cluster.committed().is_none() => {
                    let work = bootstrap::prove_empty(&world).and_then(|()| self.retire(record));
                    self.steps
                        .push(Step::new(Action::Delete, &record.applied, cause, work));
                }
                Fate::Goes(cause) => self.remove(record, cause),
                _ if drain::is_drained(&world, record) => {
                    self.remove(record, "it was drained, and is made anew".into())
                }
                Fate::Stays(wanted) => {
                    self.reopen(record, Some(wanted));
                    self.follow(record, wanted);
                    self.rebuild(record);
                }
                Fate::Held(block) => {
                    self.reopen(record, None);
                    self.queued
                        .push(match blueprint.instance(record.applied.key) {
                            Some(wanted) => self.change(record, wanted, Err(block)),
                            None => Step::new(
                                Action::Delete,
                                &record.applied,
                                "its address changed",
                                Err(block),
                            ),
                        });
                    self.reconcile(record, None);
                }
            }
        }
        for wanted in blueprint
            .instances
            .iter()
            .filter(|wanted| !ledger.records.contains_key(&wanted.key))
        {
            let work = self.admit(wanted).and_then(|()| self.create(wanted));
            self.steps.push(Step::new(
                Action::Create,
                wanted,
                format!("{} ScaledOut", wanted.resource()),
                work,
            ));
        }
        let orphans = ledger
            .cluster
            .struck_off
            .iter()
            .filter(|(node, _)| blueprint.instance(*node).is_none());
        self.warnings.extend(orphans.map(|(node, id)| {
            format!(
                "partition {id} lacks a replica, and no {} can take one; add one",
                node.role
            )
        }));
        self.change_masters();
        self.drain();
        self.set_media_type();
        self.shape_zones();
    }

    fn admit(&self, wanted: &Instance) -> Result<(), Block> {
        suspension::of_instance(self.world.ledger, wanted.key).map_or(Ok(()), Err)?;
        if let Some(committed) = self.world.ledger.cluster.committed() {
            holds::creation(&self.world, committed, self.blueprint, wanted)?;
        }
        self.transition
            .as_ref()
            .map_or(Ok(()), |transition| transition.admit(wanted.key))?;
        self.upgrade.permit(None, wanted)?;
        self.world
            .view(&wanted.host)
            .and_then(|_| recovery::require_new(&self.world, wanted))?;
        preflight::require_passed(&self.world, &self.findings, wanted)
    }

    /// Brings a recorded instance towards `wanted`, or keeps it as it is while that is not possible.
    fn follow(&mut self, record: &'a Record, wanted: &'a Arc<Instance>) {
        let (world, applied) = (self.world, &record.applied);
        let vacated = self.vacate_disks(record, wanted);
        // While the masters change, each instance saves its one restart for the end, unless it cannot wait.
        let is_unavailable = || {
            world
                .sight(record)
                .is_ok_and(|seen| gate::is_unavailable(&world, &seen))
        };
        let (wanted, in_time) = match &self.transition {
            Some(change) if change.strands(&world, applied) => {
                (wanted.with_masters(change.soonest(&world)), Ok(()))
            }
            Some(_) if wanted.role() == Role::Master && !world.ledger.cluster.is_member(wanted) => {
                (wanted.clone(), Ok(()))
            }
            Some(_)
                if !record.has_been_ready() && record.fallback.is_none() && is_unavailable() =>
            {
                (wanted.clone(), Ok(()))
            }
            Some(change) => (wanted.with_masters(change.target), Err(change.wait())),
            None => (wanted.clone(), Ok(())),
        };
        let wanted = wanted.with_masters_as(Some(applied));
        if wanted.hash == applied.hash {
            return self.reconcile(record, None);
        }
        let reached = || match wanted.host.access == applied.host.access {
            true => Ok(()),
            false => world
                .view(&wanted.host)
                .and(Err(Block::checking(&wanted.host.name))),
        };
        let passed = |()| preflight::require_passed(&world, &self.findings, &wanted);
        let unhalted = || operations::halt(world.ledger, Purpose::Rollout).map_or(Ok(()), Err);
        let backed_up = match &self.backup_first {
            Some(block) if wanted.image != applied.image => Err(block.clone()),
            _ => Ok(()),
        };
        match self
            .upgrade
            .permit(Some(record), &wanted)
            .and(unhalted())
            .and(backed_up)
            .and(vacated)
            .and(in_time)
            .and(self.settling.clone().map_or(Ok(()), Err))
            .and(reached())
            .and_then(passed)
        {
            Ok(()) => self.reconcile(record, Some(&wanted)),
            Err(block) => {
                self.queued.push(self.change(record, &wanted, Err(block)));
                self.reconcile(record, None);
            }
        }
    }

    fn set_media_type(&mut self) {
        let Some((due, media)) = self
            .upgrade
            .media_step()
            .zip(self.blueprint.upgrade_settings.legacy_media)
        else {
            return;
        };
        let restarting = self
            .world
            .ledger
            .operations
            .gates()
            .next()
            .map(|(_, step, _)| Block::after(&step.instance));
        let waiting =
            suspension::among(self.world.ledger, |key| key.role == Role::DataNode).or(restarting);
        let cause = format!("CubeFS 3.5 needs all that exists labelled with media type {media}");
        if let Some(step) = self.configure(
            cause,
            vec![Call::SetMediaType(media)],
            due.and(waiting.map_or(Ok(()), Err)),
        ) {
            step.purpose = Some(Purpose::Rollout);
        }
    }

    fn call(&self, calls: Vec<Call>, via: InstanceKey) -> Result<Work, Block> {
        let via = &self
            .world
            .ledger
            .records
            .get(&via)
            .ok_or_else(|| Block::checking("the masters"))?
            .applied;
        self.world.view(&via.host).map(|_| Work::Call {
            calls,
            via: via.clone(),
        })
    }
}
