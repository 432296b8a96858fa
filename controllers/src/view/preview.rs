//! The pending plan: that of the revision which waits for approval, or else of the one in force.

use serde::Serialize;

use super::Graph;
use crate::block::Reason;
use crate::ledger::Ledger;
use crate::plan::{Action, Plan};
use crate::time::Timestamp;
use crate::waiting::Cause;
use crate::world::World;

#[derive(Debug, Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub plan: Plan,
    pub graph: Graph,
}

impl Preview {
    /// `in_force` is the plan that the operator follows.
    pub fn of(world: &World<'_>, in_force: Plan) -> Self {
        let mut trial = world.ledger.clone();
        let plan = match trial.rehearse_waiting(world.now) {
            None => in_force,
            waits => Plan::preview(&World { ledger: &trial, ..*world }, waits),
        };
        Self { plan, graph: Graph::of(&trial) }
    }
}

impl Ledger {
    /// For a preview, on a copy: puts the revision that waits in force, and gives the cause of its wait.
    pub fn rehearse_waiting(&mut self, now: Timestamp) -> Option<Cause> {
        let (cause, candidate) = (self.proposal()?.cause, self.waiting_candidate()?);
        self.enact(candidate, now);
        Some(cause)
    }
}

impl Plan {
    /// For people to read: with a forecast, and without the waits that pass in the course of the plan itself.
    pub fn preview(world: &World<'_>, waits: Option<Cause>) -> Self {
        use Reason::*;
        const PASSING: [Reason; 9] = [
            Checking,
            AwaitingTurn,
            AwaitingVolume,
            AwaitingClients,
            Settling,
            FetchingImage,
            Reforming,
            MastersChanging,
            NoSlot,
        ];
        let mut plan = Self { waits, ..Self::make(world) };
        // The forecast tells of the preparation beside each step that needs it.
        let prepared: Vec<_> = plan.steps.iter().filter(|step| step.purpose.is_some()).map(|step| step.key).collect();
        plan.steps.retain(|step| step.action != Action::Prepare || !prepared.contains(&step.key));
        // A note is adm's own bookkeeping, and changes nothing for the cluster.
        plan.steps.retain(|step| step.action != Action::Note);
        plan.forecast(world);
        let of_storage = plan.storage.iter_mut().map(|step| &mut step.blocked);
        for blocked in plan.steps.iter_mut().map(|step| &mut step.blocked).chain(of_storage) {
            blocked.take_if(|block| PASSING.contains(&block.reason));
        }
        plan
    }
}
