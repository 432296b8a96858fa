//! The tree of queues, with their rights and limits.

pub(crate) mod memory;
mod placement;
mod window;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use memory::{Charge, Memory};
pub use placement::{Placement, Rejection};
pub use window::Window;

use crate::model::acl::Acl;
use crate::model::caller::Caller;
use crate::model::names::{QueueName, UserName};
use crate::model::queue_name::{DEFAULT, ROOT};
use crate::model::time::Timestamp;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Priority {
    VeryLow,
    Low,
    #[default]
    Normal,
    High,
    VeryHigh,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    #[default]
    Fair,
    Capacity,
}

/// Among whom the fair scheduler divides a queue's share, before it does among their operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pools {
    #[default]
    Queue,
    User,
    Group,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    pub submit: Acl,
    pub administer: Acl,
    pub stopped: bool,
    /// Turns begin only in one of these, if there are any.
    pub windows: Vec<Window>,
    /// Under the capacity scheduler, its guaranteed percentage of its parent.
    pub weight: f64,
    pub min: u64,
    pub max: Option<u64>,
    /// A percentage of its parent's most.
    pub max_capacity: f64,
    pub user_limit_percent: u64,
    pub user_limit_factor: Option<f64>,
    pub max_running: Option<usize>,
    pub max_operations: usize,
    /// How long it may be below its `min`, and below half its share, before others are preempted.
    pub patience: [Option<Duration>; 2],
}

/// The tree of queues, under their dotted names, and how they share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queues {
    pub scheduler: Scheduler,
    pub(crate) pools: Pools,
    pub(crate) placement: Vec<Placement>,
    pub(crate) max_running_per_user: Option<usize>,
    pub(crate) max_running_of_users: BTreeMap<UserName, usize>,
    /// The root and `default` are always among them.
    pub(crate) all: BTreeMap<QueueName, Queue>,
}

impl Priority {
    pub const ALL: [Self; 5] = [
        Self::VeryLow,
        Self::Low,
        Self::Normal,
        Self::High,
        Self::VeryHigh,
    ];

    pub(crate) fn weight(self) -> f64 {
        2f64.powi(self as i32 - Self::Normal as i32)
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            submit: Acl::default(),
            administer: Acl::default(),
            stopped: false,
            windows: Vec::new(),
            weight: 1.0,
            min: 0,
            max: None,
            max_capacity: 100.0,
            user_limit_percent: 100,
            user_limit_factor: Some(1.0),
            max_running: None,
            max_operations: 1000,
            patience: [None, None],
        }
    }
}

impl Queue {
    /// The services' ACLs come first, so an open root lets no stranger in.
    pub(crate) fn root() -> Self {
        Self {
            submit: Acl::parse("*"),
            administer: Acl::parse("*"),
            ..Self::default()
        }
    }
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            scheduler: Scheduler::Fair,
            pools: Pools::Queue,
            placement: Vec::new(),
            max_running_per_user: None,
            max_running_of_users: BTreeMap::new(),
            all: [
                (ROOT.into(), Queue::root()),
                (DEFAULT.into(), Queue::default()),
            ]
            .into(),
        }
    }
}

impl Queues {
    pub(crate) fn lineage(&self, name: &QueueName) -> impl Iterator<Item = (&QueueName, &Queue)> {
        name.lineage()
            .filter_map(|above| self.all.get_key_value(&above))
    }

    pub(crate) fn children(&self, name: &QueueName) -> impl Iterator<Item = (&QueueName, &Queue)> {
        self.all
            .iter()
            .filter(move |(child, _)| child.parent().as_ref() == Some(name))
    }

    /// Only such a queue takes operations.
    pub fn is_leaf(&self, name: &QueueName) -> bool {
        self.all.contains_key(name) && self.children(name).next().is_none()
    }

    /// An ACL reaches all queues below its own.
    pub fn may_administer(&self, name: &QueueName, caller: &Caller) -> bool {
        caller.admin
            || self
                .lineage(name)
                .any(|(_, queue)| caller.is_on(&queue.administer))
    }

    pub fn may_submit(&self, name: &QueueName, caller: &Caller) -> bool {
        self.may_administer(name, caller)
            || self
                .lineage(name)
                .any(|(_, queue)| caller.is_on(&queue.submit))
    }

    /// The queue or the ancestor that is stopped.
    pub fn stopper(&self, name: &QueueName) -> Option<&QueueName> {
        self.lineage(name)
            .find_map(|(name, queue)| queue.stopped.then_some(name))
    }

    /// When a turn may next begin, which is `now` while the queue and its ancestors are all in a window.
    pub fn opens(&self, name: &QueueName, now: Timestamp) -> Timestamp {
        let next = |queue: &Queue| queue.windows.iter().map(|window| window.opens(now)).min();
        self.lineage(name)
            .filter_map(|(_, queue)| next(queue))
            .max()
            .unwrap_or(now)
    }

    /// The share of all slots that the capacity scheduler guarantees it; at least one, or it could never act.
    pub(crate) fn guarantee(&self, name: &QueueName, budget: u64) -> u64 {
        slots(
            self.lineage(name)
                .filter(|(name, _)| name.as_str() != ROOT)
                .map(|(_, queue)| queue.weight),
            budget,
        )
    }

    /// The most slots that it may hold.
    pub fn most(&self, name: &QueueName, budget: u64) -> u64 {
        let capacity = slots(
            self.lineage(name).map(|(_, queue)| queue.max_capacity),
            budget,
        );
        self.lineage(name)
            .filter_map(|(_, queue)| queue.max)
            .fold(capacity, u64::min)
    }
}

fn slots(percentages: impl Iterator<Item = f64>, budget: u64) -> u64 {
    let exact = percentages.fold(budget as f64, |slots, percentage| {
        slots * percentage / 100.0
    });
    ((exact + 1e-9) as u64).max(1)
}
