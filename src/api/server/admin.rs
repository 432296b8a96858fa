//! The routes of the admin endpoint.

use std::time::Duration;

use adm_controllers::model::caller::Caller;
use adm_controllers::model::names::UserName;
use adm_controllers::model::time::Timestamp;
use adm_controllers::tools::access::{AccessPolicy, Section};
use adm_controllers::workflows::request::Request;
use hyper::StatusCode;
use serde_json::json;

use super::call::{Answer, Call, Failure, reply};
use super::gate::Gate;
use crate::access::{self, Identity, tokens};
use crate::api::bodies::{Done, Grace, NewToken, Revocation, TokenRequest, User};
use crate::api::route::AdminRoute;
use crate::clock::{Clock, SystemClock};

fn checked(user: UserName) -> Result<UserName, Failure> {
    let refusal = Failure::refused(
        StatusCode::BAD_REQUEST,
        format!("{:?} is no user's name", user.as_str()),
    );
    access::is_user_name(user.as_str())
        .then_some(user)
        .ok_or(refusal)
}

fn kept_as_it_was(cause: anyhow::Error) -> Failure {
    Failure::conflict(cause.context("the policy stays as it was"))
}

impl Gate {
    pub(super) async fn administer(
        &self,
        route: AdminRoute,
        caller: Caller,
        call: &mut Call,
    ) -> Answer {
        if matches!(
            route,
            AdminRoute::ToActive | AdminRoute::ToStandby | AdminRoute::Shutdown
        ) {
            call.audit.target = "operator".into();
        }
        match route {
            AdminRoute::Sync => self.sync(call).await,
            AdminRoute::Refresh(section) => self.refresh(section, call).await,
            AdminRoute::RefreshNodes => self.refresh_nodes(&caller, call).await,
            AdminRoute::RefreshQueues => {
                call.audit.target = "queues".into();
                self.load(
                    |policy| Request::RefreshQueues(policy.queues.into()),
                    &caller,
                    call,
                )
                .await
            }
            AdminRoute::Groups => match call.json().await? {
                User { user: Some(user) } => {
                    reply(&self.rights(self.find(Identity::Name(checked(user)?)).await?))
                }
                User { user: None } => reply(&self.rights(caller)),
            },
            AdminRoute::HaState => reply(&self.operator.ha_state().await),
            AdminRoute::ToActive => reply(
                &self
                    .operator
                    .become_active()
                    .await
                    .map_err(Failure::conflict)?,
            ),
            AdminRoute::ToStandby => reply(
                &self
                    .operator
                    .become_standby()
                    .await
                    .map_err(Failure::conflict)?,
            ),
            AdminRoute::Tokens => reply(
                &json!({ "tokens": tokens::list(&*self.store).await.map_err(Failure::unavailable)? }),
            ),
            AdminRoute::CreateToken => self.create_token(caller, call).await,
            AdminRoute::RevokeToken => {
                let Revocation { id } = call.json().await?;
                call.audit.target = format!("token {id}");
                reply(
                    &tokens::revoke(&*self.operator.leading().await?.term, id)
                        .await
                        .map_err(Failure::conflict)?,
                )
            }
            AdminRoute::Audit => {
                let (log, query) = (self.operator.audit.clone(), call.json().await?);
                let entries = tokio::task::spawn_blocking(move || log.read(&query)).await;
                reply(
                    &json!({ "entries": entries.map_err(Failure::unavailable)?.map_err(Failure::unavailable)? }),
                )
            }
            AdminRoute::Shutdown => {
                self.operator.stop.cancel();
                reply(&Done::saying(
                    "the operator stops once its steps have ended",
                ))
            }
        }
    }

    async fn refresh(&self, section: Section, call: &mut Call) -> Answer {
        call.audit.target = "policy".into();
        self.operator.leading().await?;
        let diagnostics = self
            .operator
            .warden
            .refresh(section)
            .await
            .map_err(kept_as_it_was)?;
        let message = match section {
            Section::Admins => "the admin ACL is loaded",
            Section::Services => "the services' ACLs are loaded",
            Section::ProxyUsers => "the proxy users are loaded",
            Section::Groups => "users' groups are looked up afresh",
        };
        call.audit.message = message.into();
        reply(&Done {
            message: message.into(),
            diagnostics,
        })
    }

    async fn refresh_nodes(&self, caller: &Caller, call: &mut Call) -> Answer {
        let Grace { timeout_seconds } = call.json().await?;
        call.audit.target = timeout_seconds.map_or("nodes".into(), |limit| {
            format!("nodes, with {limit} s of grace")
        });
        let grace = timeout_seconds.map(Duration::from_secs);
        self.load(
            |policy| Request::RefreshNodes {
                roster: policy.nodes,
                grace,
            },
            caller,
            call,
        )
        .await
    }

    /// For the parts of the policy that the ledger keeps.
    async fn load(
        &self,
        part: impl FnOnce(AccessPolicy) -> Request,
        caller: &Caller,
        call: &mut Call,
    ) -> Answer {
        self.operator.leading().await?;
        let (policy, diagnostics) = self.operator.warden.read().await.map_err(kept_as_it_was)?;
        reply(&Done {
            message: self.request(part(policy), caller, call).await?.message,
            diagnostics,
        })
    }

    async fn create_token(&self, caller: Caller, call: &mut Call) -> Answer {
        let TokenRequest { user, ttl_seconds } = call.json().await?;
        call.audit.target = format!("user {user}");
        let user = self.find(Identity::Name(checked(user)?)).await?;
        if user.superuser && !caller.superuser {
            return Err(Failure::forbidden(format!(
                "only a superuser may make a token for {}",
                user.user
            )));
        }
        let (term, now) = (self.operator.leading().await?.term, SystemClock.now());
        let expires = ttl_seconds.map(|ttl| Timestamp(now.0.saturating_add(u64::from(ttl) * 1000)));
        let (about, token) = tokens::create(&*term, user.user, caller.user, now, expires)
            .await
            .map_err(Failure::unavailable)?;
        call.audit.message = format!("token {}", about.id);
        reply(&NewToken { about, token })
    }
}
