//! Whether the work that a command waits for gets anywhere.
//!
//! Only what happens for the first time counts, so neither a count that starts over nor an instance that flaps passes for progress.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::block::{Block, Reason};
use crate::model::names::InstanceKey;
use crate::model::role::ResourceId;
use crate::report::status::{ConditionType, Status};
use crate::state::operation::{OperationKind, StepState};

/// What the statuses so far have shown of one revision.
#[derive(Default)]
pub struct Headway {
    revision: u64,
    reached: BTreeSet<Milestone>,
    fewest_left: BTreeMap<(InstanceKey, Stage), u32>,
}

/// A [`Reason`] as a key.
type Stage = usize;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Milestone {
    Serving(InstanceKey),
    Entered(InstanceKey, Stage),
    Settled(ResourceId),
    /// The cause tells apart the restarts of one instance in an upgrade.
    Step {
        operation: u64,
        key: InstanceKey,
        cause: String,
        is_done: bool,
    },
}

impl Headway {
    /// Whether `status` is further on than all before it.
    pub fn advances(&mut self, status: &Status) -> bool {
        let mut has_advanced = status.revision != self.revision;
        if has_advanced {
            *self = Self {
                revision: status.revision,
                ..Self::default()
            };
        }
        for milestone in milestones(status) {
            has_advanced |= self.reached.insert(milestone);
        }
        for (key, block) in at_work(status) {
            let Some(left) = block.left else { continue };
            let fewest = self
                .fewest_left
                .entry((key, block.reason as Stage))
                .or_insert(u32::MAX);
            has_advanced |= left < *fewest;
            *fewest = left.min(*fewest);
        }
        has_advanced
    }
}

fn at_work(status: &Status) -> impl Iterator<Item = (InstanceKey, &Block)> {
    let blocks = status
        .instances
        .iter()
        .filter_map(|instance| Some((instance.key, instance.block.as_ref()?)));
    blocks.filter(|(_, block)| {
        !block.is_hold() && block.reason.is_motion() && block.reason != Reason::Checking
    })
}

fn milestones(status: &Status) -> impl Iterator<Item = Milestone> {
    let serving = status
        .instances
        .iter()
        .filter(|it| it.ready)
        .map(|it| Milestone::Serving(it.key));
    let entered =
        at_work(status).map(|(key, block)| Milestone::Entered(key, block.reason as Stage));
    let settled = (status.resources.iter())
        .filter(|it| {
            it.conditions
                .iter()
                .any(|condition| condition.holds(ConditionType::Ready))
        })
        .map(|it| Milestone::Settled(it.id.clone()));
    // Repairs and backups recur without end.
    let finite = status
        .operations
        .iter()
        .filter(|it| !matches!(it.kind, OperationKind::Repair | OperationKind::Backup));
    let steps = finite.flat_map(|operation| {
        let begun = operation
            .steps
            .iter()
            .filter(|step| matches!(step.state, StepState::Active | StepState::Done));
        begun.map(|step| Milestone::Step {
            operation: operation.id,
            key: step.key,
            cause: step.cause.clone(),
            is_done: step.state == StepState::Done,
        })
    });
    serving.chain(entered).chain(settled).chain(steps)
}
