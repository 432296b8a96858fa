//! One operator at a time: a lease on the masters' hosts, which expires unless it is renewed.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::block::{Block, Reason};
use crate::host::Access;
use crate::ledger::Ledger;
use crate::names::HostPath;
use crate::observed::{Observed, Seen};
use crate::role::Role;
use crate::world::World;

/// How long a lease lasts, on its host's clock.
pub const TERM: Duration = Duration::from_secs(30);
pub const RENEW_EVERY: Duration = Duration::from_secs(5);
/// How long an answer is relied on. What is left of the term lets a step begin.
const TRUSTED: Duration = Duration::from_secs(20);

/// One host's answer to a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Granted,
    /// Another operator's lease is fresh. It may have died since it wrote that.
    Held {
        by: String,
        until: u64,
    },
    /// Another operator has renewed its lease while this one watched.
    Renewed {
        by: String,
    },
    /// An operator with younger state has run the cluster since this state did.
    Outdated {
        by: String,
    },
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grip {
    /// Most of the masters' hosts have granted the lease.
    Firm,
    /// No host shows a rival, but too few answer. That is enough to repair, and not to stop anything.
    Unopposed(Block),
    Waiting(Block),
    /// This operator must end.
    Lost(String),
}

impl Ledger {
    /// For each master's host, the directory that holds the lease.
    pub fn lease_places(&self) -> BTreeMap<Access, HostPath> {
        let members = self.records_of(Role::Master).map(|record| &record.applied);
        let wanted = self.blueprint().into_iter().flat_map(|blueprint| &blueprint.instances);
        let mut masters: Vec<_> =
            members.filter(|master| self.committed().is_some() && self.is_member(master)).collect();
        masters.retain(|master| !self.cluster.tombstones.contains_key(&master.key.ip));
        if masters.is_empty() {
            masters.extend(wanted.filter(|instance| instance.role() == Role::Master));
        }
        masters.into_iter().map(|master| (master.host.access.clone(), master.home.parent())).collect()
    }
}

impl Observed {
    pub fn note_lease(&mut self, host: Access, Seen { at, value }: Seen<Answer>) {
        let answers = self.leases.get_or_insert_default();
        let value = match (answers.get(&host).map(|seen| &seen.value), value) {
            (Some(Answer::Held { until: before, .. }), Answer::Held { by, until }) if until > *before => {
                Answer::Renewed { by }
            }
            (Some(Answer::Renewed { .. }), Answer::Held { by, .. }) => Answer::Renewed { by },
            (_, value) => value,
        };
        answers.insert(host, Seen { at, value });
    }
}

pub(crate) fn require_firm(world: &World<'_>) -> Result<(), Block> {
    match grip(world) {
        Grip::Firm => Ok(()),
        Grip::Unopposed(block) | Grip::Waiting(block) => Err(block),
        Grip::Lost(cause) => Err(Block::wait(Reason::NoLease, cause)),
    }
}

pub fn grip(world: &World<'_>) -> Grip {
    let Some(all) = &world.observed.leases else { return Grip::Firm };
    let places = world.ledger.lease_places();
    let is_current = |seen: &&Seen<Answer>| seen.value != Answer::Granted || world.now.gap(seen.at) <= TRUSTED;
    let answers: Vec<_> = places.keys().filter_map(|host| Some(&all.get(host).filter(is_current)?.value)).collect();
    if 2 * answers.iter().filter(|answer| ***answer == Answer::Granted).count() > places.len() {
        return Grip::Firm;
    }
    if answers.len() < places.len() || places.is_empty() {
        return Grip::Waiting(Block::checking("the lease on the masters' hosts"));
    }
    let verdict = |answer: &&Answer| match answer {
        Answer::Granted => None,
        Answer::Renewed { by } => {
            Some((0, Grip::Lost(format!("another operator, {by}, holds the lease on this cluster; stop it first"))))
        }
        Answer::Outdated { by } => Some((
            1,
            Grip::Lost(format!(
                "this state is out of date: {by} has run the cluster since. Use that state, or an empty `--state`, which recovers the cluster from its hosts"
            )),
        )),
        Answer::Held { by, .. } => {
            Some((2, Grip::Waiting(Block::wait(Reason::NoLease, format!("waiting for the lease of {by} to expire")))))
        }
        Answer::Failed(cause) => {
            let message = format!("a stop needs the lease on most of the masters' hosts: {cause}");
            Some((3, Grip::Unopposed(Block::wait(Reason::NoLease, message))))
        }
    };
    answers.iter().filter_map(verdict).min_by_key(|(rank, _)| *rank).map_or(Grip::Firm, |(_, grip)| grip)
}
