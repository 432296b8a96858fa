//! The pending plan: that of the revision which waits for approval, or else of the one in force.

use serde::Serialize;
use utoipa::ToSchema;

use super::graph::Graph;
use crate::plan::Plan;
use crate::state::world::World;
use crate::workflows::admission::waiting;

#[derive(Debug, Serialize, ToSchema)]
pub struct Preview {
    #[serde(flatten)]
    pub plan: Plan,
    pub graph: Graph,
}

impl Preview {
    /// `in_force` is the plan that the operator follows.
    pub fn of(world: &World<'_>, in_force: Plan) -> Self {
        let mut trial = world.ledger.clone();
        let plan = match waiting::rehearse_waiting(&mut trial, world.now) {
            None => in_force,
            waits => Plan::preview(
                &World {
                    ledger: &trial,
                    ..*world
                },
                waits,
            ),
        };
        Self {
            plan,
            graph: Graph::of(&trial),
        }
    }
}
