//! The one planner behind `plan`, `apply` and `serve`: what to do, in what order, and why.
//!
//! A plan is made afresh from the ledger and the hosts whenever either changes. Only hashes and
//! evidence decide, so a lost event costs time and never correctness.

mod converge;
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
mod restraint;
pub mod step;
mod storage;
pub mod surveys;
mod topology;
mod turns;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use images::Fetch;
pub use order::{InstanceFiles, MarkFile, Order};
pub use step::{Heirs, Step, Work};
pub use storage::StorageStep;

use self::masters::Transition;
use self::removal::Departure;
use self::restraint::{restrain, settling};
use crate::impact::Impact;
use crate::model::action::Action;
use crate::model::block::{Block, Reason};
use crate::model::call::Call;
use crate::model::names::InstanceKey;
use crate::model::role::{ResourceId, Role};
use crate::safety::lease;
use crate::safety::preflight::{self, Finding};
use crate::safety::upgrade::{self, Upgrade};
use crate::safety::usability::Tries;
use crate::safety::writes::outage;
use crate::safety::{bootstrap, consent};
use crate::spec::blueprint::Blueprint;
use crate::state::cluster::Phase;
use crate::state::revision::Cause;
use crate::state::world::World;
use crate::workflows::notes;
use crate::workflows::rescue::backup;
use crate::workflows::scheduling::outcome;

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
        // Of an instance's steps the first is taken, so a note comes before the start, stop, drain or rebuild that it tells of.
        let (hopeless, housekeeping): (Vec<_>, Vec<_>) = housekeeping
            .into_iter()
            .partition(|step| notes::is_hopeless(world, step.key));
        let (noting, closing) = housekeeping
            .into_iter()
            .partition(|step| step.action == Action::Note);
        let steps = [
            noting, steps, closing, upkeep, later, queued, last, hopeless,
        ]
        .concat();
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
