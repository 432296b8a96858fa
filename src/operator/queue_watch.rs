//! Loads the policy's queues when its file is saved.

use std::time::Duration;

use adm_controllers::model::caller::Caller;
use adm_controllers::workflows::request::Request;
use anyhow::anyhow;

use super::OperatorState;
use crate::access::audit::Entry;
use crate::access::own_user;
use crate::engine::Handle;

/// Two readings this far apart must agree, since half a file may well be valid.
const POLL: Duration = Duration::from_secs(1);

/// Never returns. `warn` is told why a saved file was ignored.
pub async fn follow(shared: &OperatorState, engine: &Handle, warn: impl Fn(String)) {
    if !shared.warden.has_file() {
        return std::future::pending().await;
    }
    let mut settled = Ok(shared.warden.policy().queues.clone());
    let (mut last, mut refused) = (settled.clone(), None);
    loop {
        tokio::time::sleep(POLL).await;
        let reading = shared
            .warden
            .read()
            .await
            .map(|(policy, _)| policy.queues)
            .map_err(|error| format!("{error:#}"));
        if std::mem::replace(&mut last, reading.clone()) != reading || reading == settled {
            continue;
        }
        let loaded = match reading.clone() {
            Ok(queues) => {
                match engine
                    .request(
                        Request::RefreshQueues(queues.into()),
                        Caller::superuser(own_user()),
                    )
                    .await
                {
                    Some(verdict) => verdict
                        .map(|event| event.message)
                        .map_err(anyhow::Error::from),
                    None => continue,
                }
            }
            Err(cause) => Err(anyhow!("the queues stay as they were: {cause}")),
        };
        // Valid queues are refused only while an operation is in their way, so they are offered again.
        if loaded.is_ok() || reading.is_err() {
            (settled, refused) = (reading, None);
        } else if refused.replace(reading.clone()) == Some(reading) {
            continue;
        }
        loaded
            .as_ref()
            .err()
            .into_iter()
            .for_each(|error| warn(error.to_string()));
        shared
            .audit
            .record(Entry {
                target: "queues".into(),
                ..Entry::of_command("load-queues", loaded.as_deref())
            })
            .await;
    }
}
