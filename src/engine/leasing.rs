//! Claims the lease, and gives it up.

use std::time::Duration;

use adm_controllers::model::host::Access;
use adm_controllers::model::names::{Digest, HostPath};
use adm_controllers::safety::lease::{self, TERM};
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::observed::lease::Answer;
use adm_controllers::state::observed::{Observed, Seen};
use futures_util::future::join_all;

use super::Surroundings;
use crate::hosts::Claim;
use crate::store::StateDirectory;

/// A lease that cannot be given up in this time is left to expire.
const RELEASE_WITHIN: Duration = Duration::from_secs(2);

/// Names an operator by where its state is, so that a copy of that state is another operator.
#[derive(Clone, Debug)]
pub struct Holder(String);

impl Holder {
    pub fn of(state: &StateDirectory) -> Self {
        Self(state.full_name())
    }

    /// Operators that elect their leader are one to the hosts, so that a new leader waits for no lease there.
    pub fn shared(store: String) -> Self {
        Self(store)
    }

    fn claim(&self, ledger: &Ledger, directory: HostPath) -> Claim {
        let holder = Digest::of(&(&ledger.cluster.state_id, &self.0));
        let state_born = ledger.cluster.state_born;
        Claim {
            directory,
            holder,
            name: self.0.clone(),
            state_born,
            term: TERM,
            force: false,
        }
    }
}

impl Surroundings {
    /// `None` if the host keeps no lease.
    pub(super) fn claim(
        &self,
        ledger: &Ledger,
        holder: &Holder,
        host: &Access,
        force: bool,
    ) -> Option<impl Future<Output = Seen<Answer>> + use<>> {
        let claim = Claim {
            force,
            ..holder.claim(ledger, lease::places(ledger).remove(host)?)
        };
        let hosts = self.hosts.clone();
        let host = host.clone();
        let at = self.clock.now();
        Some(async move {
            let answer = hosts.claim(&host, &claim).await;
            Seen {
                at,
                value: answer.unwrap_or_else(|cause| Answer::Failed(format!("{host}: {cause}"))),
            }
        })
    }

    /// Claims the lease once on every host that keeps it.
    pub async fn claim_all(&self, ledger: &Ledger, holder: &Holder) -> Observed {
        let hosts: Vec<_> = lease::places(ledger).into_keys().collect();
        let answers = join_all(
            hosts
                .iter()
                .filter_map(|host| self.claim(ledger, holder, host, false)),
        )
        .await;
        Observed {
            leases: Some(hosts.into_iter().zip(answers).collect()),
            ..Observed::default()
        }
    }

    pub async fn release(&self, ledger: &Ledger, holder: &Holder, observed: &Observed) {
        let answer = |host: &Access| observed.leases.as_ref()?.get(host).map(|seen| &seen.value);
        let held = lease::places(ledger)
            .into_iter()
            .filter(|(host, _)| answer(host) == Some(&Answer::Granted));
        let release = async |(host, directory)| {
            self.hosts
                .claim(
                    &host,
                    &Claim {
                        term: Duration::ZERO,
                        ..holder.claim(ledger, directory)
                    },
                )
                .await
        };
        tokio::time::timeout(RELEASE_WITHIN, join_all(held.map(release)))
            .await
            .ok();
    }
}
