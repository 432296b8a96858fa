//! The FleetLock protocol of reboot managers such as Zincati: a lock is one host's entry.

use std::time::Duration;

use adm_controllers::model::caller::Caller;
use adm_controllers::model::names::QueueName;
use adm_controllers::state::queues::Priority;
use adm_controllers::workflows::maintenance::{Desk, Fault};
use hyper::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::call::{Answer, Call, Failure, reply};
use super::gate::Gate;
use crate::api::route::LockRoute;

/// A client that is refused asks again only minutes later, while its host may stand stopped.
const ANSWER_HELD_FOR: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
struct Body {
    client_params: Client,
}

#[derive(Clone, Deserialize)]
struct Client {
    id: String,
    group: String,
}

impl Client {
    fn host(&self, desk: &Desk<'_>) -> Result<String, Fault> {
        let ip = desk
            .ledger
            .blueprint()
            .and_then(|blueprint| blueprint.fleet_lock_ids.get(&self.id));
        ip.map(ToString::to_string).ok_or_else(|| {
            Fault::InvalidRequest(format!("no host has the `fleetLockId` {}", self.id))
        })
    }

    /// The group that every client has at first leaves the choice to the placement rules.
    fn queue(&self, desk: &Desk<'_>) -> Option<QueueName> {
        Some(QueueName::parse(&self.group)).filter(|queue| {
            *queue != QueueName::default() && desk.ledger.cluster.queues.is_leaf(queue)
        })
    }
}

impl Gate {
    pub(super) async fn fleet_lock(
        &self,
        route: LockRoute,
        headers: &HeaderMap,
        caller: Caller,
        call: &mut Call,
    ) -> Answer {
        let invalid = |message| Failure::from(Fault::InvalidRequest(String::from(message)));
        if headers
            .get("fleet-lock-protocol")
            .is_none_or(|value| value != "true")
        {
            return Err(invalid("the header `fleet-lock-protocol: true` is missing"));
        }
        let client = call.json::<Body>().await?.client_params;
        let is_group = |letter: char| letter.is_ascii_alphanumeric() || ".-".contains(letter);
        if !(1..=256).contains(&client.id.len())
            || client.group.is_empty()
            || !client.group.chars().all(is_group)
        {
            return Err(invalid(
                "`id` must have 1 to 256 bytes, and `group` only letters, digits, `.` and `-`",
            ));
        }
        call.audit.target = client.id.clone();
        let began = Instant::now();
        loop {
            let (client, caller) = (client.clone(), caller.clone());
            let pass = move |desk: &mut Desk<'_>| match route {
                LockRoute::PreReboot => desk.enter(
                    &client.host(desk)?,
                    client.queue(desk),
                    Priority::Normal,
                    &caller,
                ),
                LockRoute::SteadyState => desk.exit(&client.host(desk)?, false, &caller),
            };
            match self
                .at_desk(call, pass)
                .await?
                .waits_for
                .filter(|_| route == LockRoute::PreReboot)
            {
                None => return reply(&json!({})),
                Some(block) if block.reason.is_motion() && began.elapsed() < ANSWER_HELD_FOR => {
                    sleep(POLL).await
                }
                Some(block) => {
                    return Err(
                        Failure::refused(StatusCode::LOCKED, block).coded("not_granted_yet")
                    );
                }
            }
        }
    }
}
