//! The steps that form a cluster without data afresh.

use super::Planner;
use super::step::{Step, Work};
use crate::model::action::Action;
use crate::model::block::{Block, Reason};
use crate::safety::{bootstrap, suspension};
use crate::state::cluster::Phase;
use crate::state::observed::State;
use crate::state::records::Record;

impl<'a> Planner<'a> {
    pub(super) fn retire(&self, record: &'a Record) -> Result<Work, Block> {
        Ok(Work::Retire {
            container: self
                .world
                .sight(record)?
                .container
                .map(|container| container.id.clone()),
        })
    }

    /// Stop everything, prove again that there is no data, move everything aside, and create it anew.
    pub(super) fn reform(&mut self, reason: &str) {
        let (world, phase) = (self.world, self.world.ledger.cluster.phase);
        let cause = format!("the cluster holds no data, and is formed afresh: {reason}");
        let reforming = || Block::wait(Reason::Reforming, "the cluster is being formed afresh");
        let unreachable = world
            .ledger
            .records
            .values()
            .find_map(|record| world.view(&record.applied.host).err());
        let suspension = suspension::among(world.ledger, |_| true);
        let waiting = suspension
            .or(bootstrap::prove_empty(&world).err())
            .or(unreachable)
            .unwrap_or_else(reforming);
        for record in world.ledger.records.values() {
            let running = world
                .sight(record)
                .ok()
                .and_then(|seen| seen.container)
                .filter(|container| container.state != State::Stopped);
            let (action, work) = match (phase, running) {
                (Phase::Clearing, _) => (Action::Delete, self.retire(record)),
                (Phase::Stopping, Some(container)) => (
                    Action::Stop,
                    Ok(Work::Halt {
                        container: container.id.clone(),
                    }),
                ),
                _ => (Action::Delete, Err(waiting.clone())),
            };
            self.steps
                .push(Step::new(action, &record.applied, &cause, work));
            // The proof may never come, and the cluster may turn out to hold data.
            if phase == Phase::Bootstrapping
                && !matches!(waiting.reason, Reason::Checking | Reason::Reforming)
            {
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
