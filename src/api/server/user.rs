//! The routes of the user API.

use adm_controllers::access::Caller;
use adm_controllers::request::Request;

use super::call::{Answer, Call, Failure, reply};
use super::gate::Gate;
use crate::api::route::Route;
use crate::snapshot::Snapshot;
use crate::store;

impl Gate {
    pub(super) async fn serve_user(&self, route: Route, caller: Caller, call: &mut Call) -> Answer {
        match route {
            Route::Status => self.status().await,
            Route::List(listing) => reply(&listing.read(&*self.store).await.map_err(Failure::unavailable)?),
            Route::Ledger => reply(&store::read_ledger(&*self.store).await.map_err(Failure::unavailable)?),
            Route::Validations => self.validate(call.json().await?).await,
            Route::Recommendations => self.recommend(call.json().await?).await,
            Route::Requests => {
                let request: Request = call.json().await?;
                (call.audit.action, call.audit.target) = (request.verb().into(), request.target());
                self.permit(&caller, request.service())?;
                reply(&self.request(request, &caller, call).await?)
            }
            Route::Sync => self.sync(call).await,
            Route::WhoAmI | Route::OpenApi | Route::Webhook | Route::Admin(_) => reply(&self.rights(caller)),
        }
    }

    /// A standby tells what the leader last stored.
    async fn status(&self) -> Answer {
        let standby = match self.post.leading().await {
            Ok(leading) => {
                let snapshot = leading.engine.snapshots.borrow().clone();
                return reply(&Snapshot::clone(&snapshot).aged());
            }
            Err(standby) => standby,
        };
        let stored = store::read_snapshot(&*self.store).await.map_err(Failure::unavailable)?;
        reply(
            &Snapshot { operator_running: standby.0.is_some(), leader: standby.0, ..stored.unwrap_or_default() }.aged(),
        )
    }

    pub(super) async fn request(
        &self,
        request: Request,
        caller: &Caller,
        call: &mut Call,
    ) -> Result<adm_controllers::event::Event, Failure> {
        let verdict = self.post.leading().await?.engine.request(request, caller.user.to_string()).await;
        let event = verdict.ok_or_else(Failure::stopping)?.map_err(Failure::conflict)?;
        call.audit.message = format!("{}: {}", event.subject, event.message);
        Ok(event)
    }

    pub(super) async fn sync(&self, call: &mut Call) -> Answer {
        let synced = self.post.leading().await?.sync().await.ok_or_else(Failure::stopping)?;
        call.audit.message = format!("revision {} is in force", synced.revision);
        reply(&synced)
    }
}
