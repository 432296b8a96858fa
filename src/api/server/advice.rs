//! The advisor's validations and recommendations, for manifests that a caller sends.

use adm_controllers::kinds::resolve;
use adm_controllers::spec::manifest::{self, Files, input};
use adm_controllers::state::ledger::Ledger;
use adm_controllers::tools::advisor::config::{self, Focus};
use adm_controllers::workflows::admission::waiting;
use hyper::StatusCode;
use serde_json::{Value as Json, json};

use super::call::{Answer, Failure, reply};
use super::gate::Gate;
use crate::api::bodies::Manifests;
use crate::clock::{Clock, SystemClock};
use crate::source::folder;
use crate::store::{self, random_uuid};

/// A caller cannot have the operator read a file or a variable, so only the inputs in force are known.
fn complete(Manifests { files }: Manifests, ledger: &Ledger) -> Files {
    let in_force = ledger
        .revision
        .as_ref()
        .map(|revision| revision.files.clone())
        .unwrap_or_default();
    let Some(mut files) = files else {
        return in_force;
    };
    files.retain(|name, _| folder::is_manifest(name.as_str().as_ref()));
    for reference in manifest::references(&files) {
        let (name, unread) = input::entry_of(
            &reference,
            Err("the operator reads it only for its own source".into()),
        );
        files.insert(name.clone(), in_force.get(&name).cloned().unwrap_or(unread));
    }
    files
}

impl Gate {
    async fn judge(
        &self,
        manifests: Manifests,
        work: impl FnOnce(Files, Ledger) -> Result<Json, Failure> + Send + 'static,
    ) -> Answer {
        let busy = |_| {
            Failure::refused(
                StatusCode::TOO_MANY_REQUESTS,
                "other manifests are being judged",
            )
        };
        let _turn = self.advisor.try_acquire().map_err(busy)?;
        let ledger = store::read_ledger(&*self.store)
            .await
            .map_err(Failure::unavailable)?;
        let ledger = ledger.unwrap_or_else(|| Ledger::new(random_uuid()));
        let judged =
            tokio::task::spawn_blocking(move || work(complete(manifests, &ledger), ledger)).await;
        reply(&judged.map_err(Failure::unavailable)??)
    }

    pub(super) async fn validate(&self, manifests: Manifests) -> Answer {
        self.judge(manifests, |files, mut ledger| {
            Ok(match waiting::rehearse(&mut ledger, files, SystemClock.now()) {
                Err(faults) => json!({ "valid": false, "diagnostics": faults }),
                Ok(_) => json!({ "valid": true, "diagnostics": ledger.revision.as_ref().map(|it| &it.diagnostics) }),
            })
        })
        .await
    }

    /// A standby knows no facts of the hosts, and advises without them.
    pub(super) async fn recommend(&self, manifests: Manifests) -> Answer {
        let facts = match self.operator.leading().await {
            Ok(leading) => leading.engine.facts().await.unwrap_or_default(),
            Err(_) => Default::default(),
        };
        self.judge(manifests, move |files, _| {
            let invalid = || Failure::conflict("the manifests are not valid; `/v1/validations` lists their mistakes");
            let advice = config::advise(&files, &resolve::sketch(&files).ok_or_else(invalid)?, &facts, Focus::All);
            let edited: Files = advice.files.into_iter().filter(|(name, text)| files.get(name) != Some(text)).collect();
            Ok(json!({ "recommendations": advice.recommendations, "notes": advice.notes, "files": edited }))
        })
        .await
    }
}
