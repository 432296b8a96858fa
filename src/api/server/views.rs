//! The routes behind the web page.

use std::time::Duration;

use adm_controllers::plan::Plan;
use adm_controllers::report::status::Status;
use adm_controllers::report::view::{InstanceDetail, Overview, Preview};
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::observed::Observed;
use adm_controllers::state::world::World;
use hyper::StatusCode;
use serde::Serialize;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::call::{Answer, Call, Failure, reply};
use super::gate::Gate;
use crate::api::bodies::{InstanceName, LogQuery};
use crate::api::route::ViewRoute;
use crate::clock::{Clock, SystemClock};
use crate::store::random_uuid;
use crate::store::{self, Candidate};

const SHARED_FOR: Duration = Duration::from_millis(250);
const LOG_LINES: (usize, usize) = (200, 2000);

/// A costly answer that is the same for all callers, so that many pages cost the engine no more than one.
#[derive(Default)]
pub struct Shared(Mutex<Option<(Instant, Vec<u8>)>>);

impl Shared {
    pub async fn get_or(&self, make: impl Future<Output = Answer>) -> Answer {
        let mut last = self.0.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(at, _)| at.elapsed() < SHARED_FOR) {
            return Ok(answer.clone());
        }
        let answer = make.await?;
        *last = Some((Instant::now(), answer.clone()));
        Ok(answer)
    }
}

#[derive(Default)]
pub struct SharedAnswers {
    overview: Shared,
    plan: Shared,
    pub targets: Shared,
}

#[derive(Serialize)]
struct OverviewReply {
    #[serde(flatten)]
    overview: Overview,
    standby: bool,
    leader: Option<Candidate>,
}

fn no_instance(label: &str) -> Failure {
    Failure::conflict(format!("there is no instance `{label}`"))
}

impl Gate {
    /// A standby has only what the leader last stored: no plan, and nothing that was seen.
    pub(super) async fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&World<'_>, &Plan, &Status) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        if let Some(leading) = self.operator.held() {
            return leading
                .engine
                .query(read)
                .await
                .ok_or_else(|| Failure::unavailable("the operator is stopping"));
        }
        let ledger = store::read_ledger(&*self.store)
            .await
            .map_err(Failure::unavailable)?;
        let snapshot = store::read_snapshot(&*self.store)
            .await
            .map_err(Failure::unavailable)?;
        let ledger = ledger.unwrap_or_else(|| Ledger::new(random_uuid()));
        let world = World {
            ledger: &ledger,
            observed: &Observed::default(),
            now: SystemClock.now(),
        };
        Ok(read(
            &world,
            &Plan::default(),
            &snapshot.unwrap_or_default().status,
        ))
    }

    pub(super) async fn view(&self, route: ViewRoute, call: &mut Call) -> Answer {
        match route {
            ViewRoute::Overview => self.shared.overview.get_or(self.overview()).await,
            ViewRoute::Plan => self.shared.plan.get_or(self.preview()).await,
            ViewRoute::Instance => {
                let InstanceName { instance } = call.json().await?;
                let missing = no_instance(&instance);
                reply(
                    &self
                        .query(move |world, _, status| InstanceDetail::of(world, status, &instance))
                        .await?
                        .ok_or(missing)?,
                )
            }
            ViewRoute::Log => self.log(call.json().await?).await,
        }
    }

    async fn overview(&self) -> Answer {
        let (overview, standby) = (
            self.query(Overview::of).await?,
            self.operator.leading().await.err(),
        );
        reply(&OverviewReply {
            overview,
            standby: standby.is_some(),
            leader: standby.and_then(|standby| standby.0),
        })
    }

    /// A revision that waits is resolved and planned beside the engine's loop.
    async fn preview(&self) -> Answer {
        self.operator.leading().await?;
        let (ledger, observed, plan) = self
            .query(|world, plan, _| {
                let observed = world
                    .ledger
                    .waiting
                    .is_some()
                    .then(|| world.observed.clone());
                (
                    world.ledger.clone(),
                    observed.unwrap_or_default(),
                    plan.clone(),
                )
            })
            .await?;
        let preview = move || {
            Preview::of(
                &World {
                    ledger: &ledger,
                    observed: &observed,
                    now: SystemClock.now(),
                },
                plan,
            )
        };
        reply(
            &tokio::task::spawn_blocking(preview)
                .await
                .map_err(Failure::unavailable)?,
        )
    }

    async fn log(
        &self,
        LogQuery {
            instance: label,
            source,
            lines,
        }: LogQuery,
    ) -> Answer {
        let lines = lines.unwrap_or(LOG_LINES.0);
        if lines > LOG_LINES.1 {
            return Err(Failure::refused(
                StatusCode::BAD_REQUEST,
                format!("`lines` is at most {}", LOG_LINES.1),
            ));
        }
        let busy = |_| Failure::refused(StatusCode::TOO_MANY_REQUESTS, "other logs are being read");
        let _turn = self.log_readers.try_acquire().map_err(busy)?;
        let engine = self.operator.leading().await?.engine;
        let find = move |world: &World<'_>, _: &Plan, status: &Status| {
            let listed = status
                .instances
                .iter()
                .find(|one| one.label() == label)
                .ok_or_else(|| no_instance(&label))?;
            let record = world.ledger.records.get(&listed.key);
            record
                .map(|it| it.applied.clone())
                .ok_or_else(|| Failure::conflict("it has not been created yet"))
        };
        let instance = self.query(find).await??;
        let text = engine.errand(move |outside, _| async move {
            outside.hosts.excerpt(&instance, source, lines).await
        });
        reply(
            &json!({ "text": text.await.ok_or_else(Failure::stopping)?.map_err(Failure::conflict)? }),
        )
    }
}
