//! The one planner behind `plan`, `apply` and `serve`: what to do, in what order, and why.
//!
//! A plan is made afresh from the ledger and the hosts whenever either changes. Only hashes and
//! evidence decide, so a lost event costs time and never correctness.

mod images;
mod order;
mod reconcile;
mod step;
mod turns;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use images::Fetch;
pub use order::{InstanceFiles, MarkFile, Order};
pub use step::{Action, Step, Work};

use crate::block::{Block, Reason};
use crate::blueprint::Blueprint;
use crate::impact::Impact;
use crate::instance::Instance;
use crate::ledger::{Phase, Record};
use crate::names::{Digest, InstanceKey};
use crate::observed::State;
use crate::safety::{bootstrap, holds};
use crate::world::World;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The same for any two plans with the same steps.
    pub id: String,
    pub steps: Vec<Step>,
    /// A change of masters that is held; it may involve no container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Block>,
    /// Images to bring to hosts, which always comes before anything stops.
    #[serde(skip)]
    pub fetches: Vec<Fetch>,
}

struct Planner<'a> {
    world: World<'a>,
    blueprint: &'a Blueprint,
    impact: Impact,
    /// Repairs and creations, which need no turn.
    steps: Vec<Step>,
    /// Restarts of instances that serve.
    queued: Vec<Step>,
}

impl Plan {
    pub fn make(world: &World<'_>) -> Self {
        let Some(revision) = &world.ledger.revision else { return Self::default() };
        let (blueprint, cluster) = (&revision.blueprint, &world.ledger.cluster);
        let impact = Impact::of(blueprint, &world.ledger.applied());
        let mut planner = Planner { world: *world, blueprint, impact, steps: Vec::new(), queued: Vec::new() };
        let reform = bootstrap::reason_to_reform(world);
        if reform.is_some() || matches!(cluster.phase, Phase::Stopping | Phase::Clearing) {
            planner.reform(reform.as_deref().unwrap_or("finishing what was begun"));
        } else if revision.is_valid() {
            planner.converge();
        } else {
            world.ledger.records.values().for_each(|record| planner.reconcile(record, None));
        }

        let Planner { mut steps, queued, impact, .. } = planner;
        let turn = |step: &Step| impact.order.iter().position(|role| *role == step.role);
        steps.sort_by_key(|step| (!matches!(step.action, Action::Stop | Action::Delete), turn(step), step.key));
        steps.extend(turns::take_turns(world, queued, &impact.order));
        let wanted_hash = |step: &Step| blueprint.instance(step.key).map(|wanted| &wanted.hash);
        let identity: BTreeSet<_> =
            steps.iter().map(|step| (step.key, step.action.to_string(), wanted_hash(step))).collect();
        let committed = cluster.formation.as_ref().filter(|_| cluster.phase == Phase::Live);
        Self {
            id: Digest::of(&identity).short().into(),
            held: committed.and_then(|committed| holds::membership(committed, &blueprint.formation)),
            fetches: images::fetches(world, &steps),
            steps,
        }
    }
}

impl<'a> Planner<'a> {
    fn converge(&mut self) {
        let (ledger, blueprint) = (self.world.ledger, self.blueprint);
        let committed = ledger.cluster.formation.as_ref().filter(|_| ledger.cluster.phase == Phase::Live);
        let replaced: BTreeSet<InstanceKey> =
            blueprint.instances.iter().filter_map(|new| new.lineage.replaces).collect();
        for record in ledger.records.values() {
            let old = &record.applied;
            match blueprint.instance(old.key) {
                Some(wanted) => self.follow(record, wanted),
                None if committed.is_some() => {
                    let cause =
                        if replaced.contains(&old.key) { "its address changed" } else { "it has left the manifests" };
                    self.steps.push(Step::new(Action::Delete, old, cause, Err(holds::removal(old))));
                    self.reconcile(record, None);
                }
                None => {
                    let work = bootstrap::prove_empty(&self.world).and_then(|()| self.retire(record));
                    self.steps.push(Step::new(Action::Delete, old, "it has left the manifests", work));
                }
            }
        }
        for wanted in blueprint.instances.iter().filter(|wanted| !ledger.records.contains_key(&wanted.key)) {
            let held =
                committed.and_then(|committed| holds::creation(&self.world, committed, &blueprint.formation, wanted));
            let work = held.map_or_else(|| self.create(wanted), Err);
            let cause = format!("{} ScaledOut", wanted.resource());
            self.steps.push(Step::new(Action::Create, wanted, cause, work));
        }
    }

    /// Brings a recorded instance towards `wanted`, or keeps it as it is while that is not possible.
    fn follow(&mut self, record: &'a Record, wanted: &'a Arc<Instance>) {
        let block = match holds::fixed_change(&self.world, record, wanted) {
            Some(change) => holds::fixed(&change),
            None if wanted.hash == record.applied.hash => return self.reconcile(record, None),
            None if wanted.host.access == record.applied.host.access => return self.reconcile(record, Some(wanted)),
            None => self.world.view(&wanted.host).err().unwrap_or_else(|| Block::checking(&wanted.host.name)),
        };
        self.queued.push(self.change(record, wanted, Err(block)));
        self.reconcile(record, None);
    }

    fn retire(&self, record: &Record) -> Result<Work, Block> {
        Ok(Work::Retire { container: self.world.sight(record)?.container.map(|container| container.id.clone()) })
    }

    /// Stop everything, prove again that there is no data, move everything aside, and create it anew.
    fn reform(&mut self, reason: &str) {
        let (world, phase) = (self.world, self.world.ledger.cluster.phase);
        let cause = format!("the cluster holds no data, and is formed afresh: {reason}");
        let reforming = || Block::wait(Reason::Reforming, "the cluster is being formed afresh");
        let unreachable = world.ledger.records.values().find_map(|record| world.view(&record.applied.host).err());
        let waiting = bootstrap::prove_empty(&world).err().or(unreachable).unwrap_or_else(reforming);
        for record in world.ledger.records.values() {
            let running = world
                .sight(record)
                .ok()
                .and_then(|seen| seen.container)
                .filter(|container| container.state != State::Stopped);
            let (action, work) = match (phase, running) {
                (Phase::Clearing, _) => (Action::Delete, self.retire(record)),
                (Phase::Stopping, Some(container)) => {
                    (Action::Stop, Ok(Work::Halt { container: container.id.clone() }))
                }
                _ => (Action::Delete, Err(waiting.clone())),
            };
            self.steps.push(Step::new(action, &record.applied, &cause, work));
            // The proof may never come, and the cluster may turn out to hold data.
            if phase == Phase::Bootstrapping && !matches!(waiting.reason, Reason::Checking | Reason::Reforming) {
                self.reconcile(record, None);
            }
        }
        let creations = self
            .blueprint
            .instances
            .iter()
            .map(|wanted| Step::new(Action::Create, wanted, &cause, Err(waiting.clone())));
        self.steps.extend(creations);
    }
}
