//! The routes of the user API.

use adm_controllers::model::caller::{Caller, Service};
use adm_controllers::model::event::Event;
use adm_controllers::safety::smoke;
use adm_controllers::state::queues::Rejection;
use adm_controllers::state::rescue::Source;
use adm_controllers::workflows::request::{Refusal, Request};
use adm_controllers::workflows::rescue::Rescue;

use super::call::{Answer, Call, Failure, reply};
use super::gate::Gate;
use crate::api::Listing;
use crate::api::bodies::{Account, Smoke};
use crate::api::route::Route;
use crate::store::Snapshot;
use crate::{backups, store};

impl Gate {
    pub(super) async fn serve_user(&self, route: Route, caller: Caller, call: &mut Call) -> Answer {
        match route {
            Route::Status => self.status().await,
            Route::List(Listing::Operations) if self.permit(&caller, Service::Read).is_err() => {
                let ledger = store::read_ledger(&*self.store)
                    .await
                    .map_err(Failure::unavailable)?;
                let operations = ledger.iter().flat_map(|ledger| ledger.operations.iter());
                reply(
                    &operations
                        .filter(|operation| operation.is_owned_by(&caller))
                        .collect::<Vec<_>>(),
                )
            }
            Route::List(listing) => reply(
                &listing
                    .read(&*self.store)
                    .await
                    .map_err(Failure::unavailable)?,
            ),
            Route::Ledger => reply(
                &store::read_ledger(&*self.store)
                    .await
                    .map_err(Failure::unavailable)?,
            ),
            Route::Validations => self.validate(call.json().await?).await,
            Route::Recommendations => self.recommend(call.json().await?).await,
            Route::Requests => {
                let request: Request = call.json().await?;
                (call.audit.action, call.audit.target) = (request.verb().into(), request.target());
                if !matches!(request, Request::Kill(id) if self.owns(id, &caller).await) {
                    self.permit(&caller, request.service())?;
                }
                // The caller may have checked the file on another machine.
                if let Request::Rescue(Rescue::Restore(source)) = &request
                    && let Source::Backup(backup) = &**source
                {
                    backups::open_checked(backup)
                        .await
                        .map_err(Failure::conflict)?;
                }
                reply(&self.request(request, &caller, call).await?)
            }
            Route::Credentials => {
                let Account { user } = call.json().await?;
                call.audit.target = format!("User/{user}");
                let engine = self.operator.leading().await?.engine;
                let found = engine
                    .errand(
                        |outside, ledger| async move { outside.credentials(&ledger, user).await },
                    )
                    .await;
                reply(
                    &found
                        .ok_or_else(Failure::stopping)?
                        .map_err(Failure::conflict)?,
                )
            }
            Route::Smoke => {
                let (Smoke { volume }, engine) =
                    (call.json().await?, self.operator.leading().await?.engine);
                let trial = engine.errand(|outside, ledger| async move {
                    outside
                        .smoke(&ledger, smoke::trial_in(&ledger, volume.as_ref())?)
                        .await
                });
                reply(
                    &trial
                        .await
                        .ok_or_else(Failure::stopping)?
                        .map_err(Failure::conflict)?,
                )
            }
            Route::Sync => self.sync(call).await,
            _ => reply(&self.rights(caller)),
        }
    }

    /// An owner may always see and kill an operation, whatever has become of their rights.
    pub(super) async fn owns(&self, id: u64, caller: &Caller) -> bool {
        store::read_operation(&*self.store, id)
            .await
            .ok()
            .flatten()
            .is_some_and(|operation| operation.is_owned_by(caller))
    }

    /// A standby tells what the leader last stored.
    async fn status(&self) -> Answer {
        let standby = match self.operator.leading().await {
            Ok(leading) => {
                let snapshot = leading.engine.snapshots.borrow().clone();
                return reply(&Snapshot::clone(&snapshot).aged());
            }
            Err(standby) => standby,
        };
        let stored = store::read_snapshot(&*self.store)
            .await
            .map_err(Failure::unavailable)?;
        reply(
            &Snapshot {
                operator_running: standby.0.is_some(),
                leader: standby.0,
                ..stored.unwrap_or_default()
            }
            .aged(),
        )
    }

    pub(super) async fn request(
        &self,
        request: Request,
        caller: &Caller,
        call: &mut Call,
    ) -> Result<Event, Failure> {
        let verdict = self
            .operator
            .leading()
            .await?
            .engine
            .request(request, caller.clone())
            .await;
        let event = verdict
            .ok_or_else(Failure::stopping)?
            .map_err(|refusal| match refusal {
                Refusal::NotTheirs { .. }
                | Refusal::HostsAway(_)
                | Refusal::Queue(Rejection::NotAllowed(..)) => Failure::forbidden(refusal),
                _ => Failure::conflict(refusal),
            })?;
        call.audit.message = format!("{}: {}", event.subject, event.message);
        Ok(event)
    }

    pub(super) async fn sync(&self, call: &mut Call) -> Answer {
        let synced = self
            .operator
            .leading()
            .await?
            .sync()
            .await
            .ok_or_else(Failure::stopping)?;
        call.audit.message = format!("revision {} is in force", synced.revision);
        reply(&synced)
    }
}
