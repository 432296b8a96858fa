//! Who the masters are. They change one member at a time, and `peers` follows only what raft has committed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::blueprint::Formation;
use crate::event::Event;
use crate::instance::Instance;
use crate::ledger::Ledger;
use crate::names::{InstanceKey, MasterId};
use crate::observed::Observed;
use crate::role::Role;
use crate::time::Timestamp;
use crate::world::World;

/// A change that a leader does not show so long after it was asked for has not reached its log.
const COMMITS_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    /// How many changes were committed.
    pub changes: u64,
    /// The highest id that was ever a member. Masters join in order of id.
    pub highest_id: MasterId,
    /// Stored before raft is asked. No other change is made until it is known what became of this one.
    pub pending: Option<MemberChange>,
    pub asked: Timestamp,
    /// Masters that have lost their stores, and that a person has given up.
    pub retired: BTreeSet<MasterId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberChange {
    pub joins: bool,
    pub id: MasterId,
    pub key: InstanceKey,
}

impl Ledger {
    /// The masters that a cluster with data is on its way to.
    pub fn next_formation(&self) -> Option<&Formation> {
        let (committed, wanted) = (self.committed()?, self.blueprint()?);
        let mut masters = wanted.instances.iter().filter(|instance| instance.role() == Role::Master);
        // Another name or address is refused, not followed.
        let is_refused = committed.name != wanted.formation.name
            || masters.any(|master| master.lineage.replaces.is_some_and(|old| self.records.contains_key(&old)));
        let differs = committed.members != wanted.formation.members;
        (self.cluster.membership.pending.is_some() || differs && !is_refused).then_some(&wanted.formation)
    }

    pub fn members(&self) -> impl Iterator<Item = &Arc<Instance>> + Clone {
        self.records_of(Role::Master).map(|record| &record.applied).filter(|master| self.is_member(master))
    }

    pub fn is_member(&self, master: &Instance) -> bool {
        let formation = self.cluster.formation.as_ref();
        master.master_id.zip(formation).is_some_and(|(id, formation)| formation.members.contains_key(&id))
    }

    pub(crate) fn commit_member_change(&mut self, observed: &Observed, now: Timestamp) -> Option<Event> {
        let MemberChange { joins, id, key } = self.cluster.membership.pending?;
        let voters = &World { ledger: self, observed, now }.fresh_masters().ok()?.voters;
        if voters.contains(&id) != joins {
            let is_lost = now.gap(self.cluster.membership.asked) > COMMITS_WITHIN;
            self.cluster.membership.pending.take_if(|_| is_lost);
            return None;
        }
        let (formation, membership) = (self.cluster.formation.as_mut()?, &mut self.cluster.membership);
        if joins {
            formation.members.insert(id, key);
        } else {
            formation.members.remove(&id);
        }
        (membership.changes, membership.highest_id, membership.pending) =
            (membership.changes + 1, membership.highest_id.max(id), None);
        membership.retired.retain(|id| formation.members.contains_key(id));
        let (reason, verb) = if joins { ("MasterJoined", "joined") } else { ("MasterLeft", "left") };
        let message = format!("master {id} at {} has {verb}; there are {}", key.address(), formation.members.len());
        self.tell_members();
        Some(Event::new(now, "cluster", reason, message))
    }

    /// Every master is told of a change at once, as one that restarts takes its voters from its file.
    pub(crate) fn tell_members(&mut self) {
        let Some(formation) = &self.cluster.formation else { return };
        for record in self.records.values_mut().filter(|record| record.applied.role() == Role::Master) {
            let was_ready = record.has_been_ready();
            record.applied = record.applied.with_masters(formation);
            if was_ready {
                record.ready_as = Some(record.applied.hash.clone());
            }
        }
        self.resolve_again();
    }

    /// Whether a person has said that the master at `key` is to be replaced under a new id.
    pub(crate) fn is_retired(&self, key: InstanceKey) -> bool {
        let mut members = self.cluster.formation.iter().flat_map(|formation| &formation.members);
        members.any(|(id, member)| *member == key && self.cluster.membership.retired.contains(id))
    }
}
