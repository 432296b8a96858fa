//! The routes by which programs borrow hosts.

use adm_controllers::model::caller::{Caller, Service};
use adm_controllers::plan::Plan;
use adm_controllers::workflows::maintenance::{self, AttemptToken, Desk, Fault};
use hyper::{HeaderMap, StatusCode};
use serde_json::json;

use super::call::{Answer, Call, Failure, reply};
use super::gate::{Gate, bearer};
use crate::access::tokens;
use crate::api::bodies::{Done, Enter, Exit};
use crate::api::route::{AttemptRoute, LeaseRoute};
use crate::store;

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let failure = match (&fault, fault.code()) {
            (_, "forbidden") => Self::forbidden(&fault),
            (Fault::AttemptNotFound(_), _) => Self::refused(StatusCode::UNAUTHORIZED, &fault),
            (Fault::InvalidRequest(_), _) => Self::refused(StatusCode::BAD_REQUEST, &fault),
            _ => Self::refused(StatusCode::CONFLICT, &fault),
        };
        failure.coded(fault.code())
    }
}

impl Gate {
    /// A call that leaves an event has changed something, and is audited.
    pub(super) async fn at_desk<T: Send + Sync + 'static>(
        &self,
        call: &mut Call,
        work: impl FnOnce(&mut Desk<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Failure> {
        let leading = self.operator.leading().await?;
        let answer = leading
            .engine
            .at_desk(|desk| (work(desk), desk.events.clone()))
            .await;
        let (result, events) = answer.ok_or_else(Failure::stopping)?;
        let told = events
            .iter()
            .map(|event| format!("{}: {}", event.subject, event.message));
        call.is_change |= !events.is_empty();
        call.audit.message = told.collect::<Vec<_>>().join("; ");
        Ok(result?)
    }

    pub(super) async fn lease(&self, route: LeaseRoute, caller: Caller, call: &mut Call) -> Answer {
        let id = call.parameter.parse().unwrap_or(0);
        call.audit.target = if id == 0 {
            "cluster".into()
        } else {
            format!("operation {id}")
        };
        if route == LeaseRoute::Report
            && self.permit(&caller, Service::Lease).is_err()
            && !self.owns(id, &caller).await
        {
            self.permit(&caller, Service::Read)?;
        }
        match route {
            LeaseRoute::Submit => {
                let submission = call.json().await?;
                reply(
                    &self
                        .at_desk(call, move |desk| desk.submit(submission, &caller))
                        .await?,
                )
            }
            LeaseRoute::Report if self.operator.leading().await.is_err() => {
                let ledger = store::read_ledger(&*self.store)
                    .await
                    .map_err(Failure::unavailable)?;
                let ledger = ledger.ok_or_else(|| Failure::conflict("no operator has led yet"))?;
                reply(&maintenance::report(
                    &ledger,
                    id,
                    &caller,
                    &Default::default(),
                    &Plan::default().turns,
                )?)
            }
            LeaseRoute::Report => reply(
                &self
                    .at_desk(call, move |desk| desk.report(id, &caller))
                    .await?,
            ),
            LeaseRoute::Token => {
                let (token, text) = tokens::for_attempt(id).map_err(Failure::unavailable)?;
                self.at_desk(call, move |desk| desk.issue(token, &caller))
                    .await?;
                call.is_change = true;
                reply(&json!({ "token": text }))
            }
            LeaseRoute::Enter => {
                let Enter {
                    host,
                    queue,
                    priority,
                } = call.json().await?;
                call.audit.target = host.clone();
                reply(
                    &self
                        .at_desk(call, move |desk| {
                            desk.enter(&host, queue, priority, &caller)
                        })
                        .await?,
                )
            }
            LeaseRoute::Exit => {
                let Exit { host, force } = call.json().await?;
                call.audit.target = host.clone();
                reply(
                    &self
                        .at_desk(call, move |desk| desk.exit(&host, force, &caller))
                        .await?,
                )
            }
        }
    }

    /// The attempt's token is all the proof there is, on every socket, and says which operation is meant.
    pub(super) async fn attempt(
        &self,
        route: AttemptRoute,
        headers: &HeaderMap,
        call: &mut Call,
    ) -> Answer {
        let token = bearer(headers)
            .and_then(tokens::parse_attempt)
            .ok_or(Fault::AttemptNotFound(String::new()))?;
        // Asked of the store, so that a stranger's calls cost the engine nothing.
        let owner = store::read_operation(&*self.store, token.operation)
            .await
            .map_err(Failure::unavailable)?;
        let owner = owner
            .filter(|operation| maintenance::is_held_by(operation, &token))
            .ok_or(Fault::AttemptNotFound(String::new()))?
            .owner;
        (call.audit.user, call.audit.target) =
            (Some(owner.into()), format!("operation {}", token.operation));
        self.call_of_attempt(route, token, call).await
    }

    async fn call_of_attempt(
        &self,
        route: AttemptRoute,
        token: AttemptToken,
        call: &mut Call,
    ) -> Answer {
        match route {
            AttemptRoute::Register => {
                let registration = call.json().await?;
                call.is_change = true;
                reply(
                    &self
                        .at_desk(call, move |desk| desk.register(&token, registration))
                        .await?,
                )
            }
            AttemptRoute::Allocate => {
                let request = call.json().await?;
                reply(
                    &self
                        .at_desk(call, move |desk| desk.allocate(&token, request))
                        .await?,
                )
            }
            AttemptRoute::Finish => {
                let verdict = call.json().await?;
                self.at_desk(call, move |desk| desk.finish(&token, verdict))
                    .await?;
                reply(&Done::saying("the operation has ended"))
            }
        }
    }
}
