//! What `adm queue` shows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::schedule::Schedule;
use crate::model::block::Block;
use crate::model::names::{QueueName, UserName};
use crate::state::queues::{Priority, Queue, Scheduler};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueStatus {
    pub name: QueueName,
    pub stopped: bool,
    /// Of the fair scheduler.
    pub weight: Option<f64>,
    /// Of the capacity scheduler, in percent of the parent.
    pub capacity: Option<f64>,
    /// All of these count slots, with those of the queues below it.
    pub min: u64,
    pub max: u64,
    pub share: u64,
    pub used: u64,
    pub wanted: u64,
    /// In order of their turns.
    pub operations: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = QueueMember)]
pub struct Member {
    pub id: u64,
    /// `None` for adm's own.
    pub owner: Option<UserName>,
    pub priority: Priority,
    pub used: u64,
    pub wanted: u64,
    pub waits_for: Option<Block>,
}

impl Schedule<'_> {
    /// The root comes first. `waits` has, for each claim, what its next turn waits for.
    pub fn report(&self, waits: &[Option<Block>]) -> Vec<QueueStatus> {
        let order = self.order();
        let is_fair = self.queues.scheduler == Scheduler::Fair;
        let member = |index: usize| {
            let claim = &self.claims[index];
            let bar = self.require_admitted(index).err();
            let owner = claim.user.clone();
            let waits_for = bar.or(waits[index].clone());
            Member {
                id: claim.operation,
                owner,
                priority: claim.priority,
                used: claim.used,
                wanted: claim.wanted,
                waits_for,
            }
        };
        let status = |(name, queue): (&QueueName, &Queue)| QueueStatus {
            name: name.clone(),
            stopped: self.queues.stopper(name).is_some(),
            weight: (name.parent().is_some() && is_fair).then_some(queue.weight),
            capacity: (name.parent().is_some() && !is_fair).then_some(queue.weight),
            min: queue.min,
            max: self.queues.most(name, self.budget),
            share: self.shares.get(name).copied().unwrap_or(0),
            used: self.load(name).0,
            wanted: self
                .claims
                .iter()
                .filter(|claim| name.contains(&claim.queue))
                .map(|claim| claim.wanted)
                .sum(),
            operations: order
                .iter()
                .copied()
                .filter(|claim| self.claims[*claim].queue == *name)
                .map(member)
                .collect(),
        };
        let mut all: Vec<_> = self.queues.all.iter().map(status).collect();
        all.sort_by_cached_key(|queue| {
            (
                queue.name.parent().is_some(),
                queue.name.as_str().replace('.', "\0"),
            )
        });
        all
    }
}
