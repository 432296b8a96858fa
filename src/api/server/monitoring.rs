//! The routes for Prometheus, load balancers and service managers.

use std::time::Duration;

use adm_controllers::report::monitoring;

use super::call::{Answer, Failure, reply};
use super::gate::Gate;
use crate::api::bodies::Done;
use crate::api::route::MonitorRoute;

const LOOP_TURNS_WITHIN: Duration = Duration::from_secs(10);

impl Gate {
    pub(super) async fn monitor(&self, route: MonitorRoute) -> Answer {
        let leading = self.operator.held();
        match route {
            MonitorRoute::Health => {
                if let Some(leading) = leading {
                    let turned =
                        tokio::time::timeout(LOOP_TURNS_WITHIN, leading.engine.query(|_, _, _| ()))
                            .await;
                    turned.map_err(|_| Failure::unavailable("the control loop does not answer"))?;
                }
                reply(&Done::saying("the operator runs"))
            }
            MonitorRoute::Readiness => {
                match leading.filter(|leading| !leading.engine.stop.is_cancelled()) {
                    Some(_) => reply(&Done::saying("the operator leads")),
                    None => Err(Failure::unavailable(
                        "the operator stands by, or is stopping",
                    )),
                }
            }
            MonitorRoute::Metrics => {
                let snapshot = leading.map(|leading| leading.engine.snapshots.borrow().clone());
                self.operator
                    .meters
                    .render(snapshot.as_deref())
                    .map(Into::into)
                    .map_err(Failure::unavailable)
            }
            MonitorRoute::Targets => {
                let targets = async {
                    reply(
                        &self
                            .query(|world, _, _| monitoring::targets(world.ledger))
                            .await?,
                    )
                };
                self.shared.targets.get_or(targets).await
            }
        }
    }
}
