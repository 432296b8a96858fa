//! Raft's rules for one member, with pre-vote. [`super::raft`] carries the messages.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::settings::{Member, Settings};
use super::store::{Entry, Position, Store};
use super::users;
use crate::protocol::{ROOT_USER, next_epoch};
use crate::timing::RAFT_TIMEOUT;

#[derive(Serialize, Deserialize)]
pub struct VoteRequest {
    pub term: u64,
    pub candidate: u64,
    pub position: Position,
    /// Only asks, and changes nothing, so that a returning member unseats no leader.
    pub trial: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Append {
    pub term: u64,
    /// Where its API listens, since a follower's `peers` may lack it.
    pub leader: String,
    /// Left out when the follower is known to have it.
    pub entry: Option<Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub from: u64,
    pub term: u64,
    pub position: Position,
    pub granted: bool,
}

#[derive(Clone, Copy)]
pub struct Progress {
    pub position: Position,
    pub heard: Instant,
}

pub struct Leadership {
    pub since: Instant,
    pub since_wall_clock: SystemTime,
    /// The election or the last change of voters, after which followers get time to answer.
    pub grace_from: Instant,
    /// Only the followers that have answered in this term.
    pub followers: BTreeMap<u64, Progress>,
    /// `None` until this term's first entry has reached a majority.
    pub committed: Option<Entry>,
}

pub enum Role {
    Undecided,
    Follower { leader: String, heard: Instant },
    Leader(Leadership),
}

pub struct Consensus {
    pub id: u64,
    addr: String,
    /// From `peers` at every start. Changes made since live only here.
    voters: Vec<Member>,
    /// How many of the stored member changes are past, whether or not `peers` has them.
    changes_applied: usize,
    /// When this member last voted for another.
    voted_at: Option<Instant>,
    /// Outlasts the lead, which a master gives up by committing its own removal.
    pub last_commit: Position,
    pub store: Store,
    pub role: Role,
}

impl Consensus {
    pub fn new(settings: &Settings, store: Store) -> Self {
        Self {
            id: settings.id,
            addr: settings.addr_of(settings.id).unwrap_or_default().to_owned(),
            voters: settings.members.clone(),
            changes_applied: store.entry().cluster.member_changes.len(),
            voted_at: None,
            last_commit: Position::default(),
            store,
            role: Role::Undecided,
        }
    }

    pub fn majority(&self) -> usize {
        self.voters.len() / 2 + 1
    }

    pub fn voter(&self, id: u64) -> Option<&Member> {
        self.voters.iter().find(|voter| voter.id == id)
    }

    pub fn other_voters(&self) -> Vec<Member> {
        self.voters
            .iter()
            .filter(|voter| voter.id != self.id)
            .cloned()
            .collect()
    }

    /// Not just after a vote, so that the chosen candidate has time to win.
    pub fn wants_an_election(&self) -> bool {
        matches!(self.role, Role::Undecided)
            && self
                .voted_at
                .is_none_or(|voted| voted.elapsed() >= RAFT_TIMEOUT)
    }

    pub fn term(&self) -> u64 {
        self.store.ballot().term
    }

    pub fn position(&self) -> Position {
        self.store.entry().position
    }

    /// Forgets a leader that has gone silent, and gives up a lead that has lost its majority.
    /// A removed member knows no leader.
    pub fn expire(&mut self) {
        let recent = |moment: Instant| moment.elapsed() < RAFT_TIMEOUT;
        let holds = match &self.role {
            Role::Undecided => true,
            Role::Follower { heard, .. } => recent(*heard),
            Role::Leader(lead) => {
                let active = lead.followers.values().filter(|f| recent(f.heard));
                recent(lead.grace_from) || 1 + active.count() >= self.majority()
            }
        };
        if !holds || self.voter(self.id).is_none() {
            self.role = Role::Undecided;
        }
    }

    pub fn observe_term(&mut self, term: u64) {
        if term > self.term() {
            self.store.set_ballot(term, None);
            self.role = Role::Undecided;
        }
    }

    pub fn ask_for_votes(&mut self, trial: bool) -> VoteRequest {
        let term = self.term() + 1;
        if !trial {
            self.store.set_ballot(term, Some(self.id));
            self.role = Role::Undecided;
        }
        VoteRequest {
            term,
            candidate: self.id,
            position: self.position(),
            trial,
        }
    }

    pub fn on_vote_request(&mut self, request: VoteRequest) -> Answer {
        if self.voter(request.candidate).is_none() {
            return self.answer(false);
        }
        let up_to_date = request.position >= self.position();
        if request.trial {
            return self.answer(up_to_date && matches!(self.role, Role::Undecided));
        }
        self.observe_term(request.term);
        let voted_for = self.store.ballot().voted_for;
        let free = voted_for.is_none_or(|chosen| chosen == request.candidate);
        let granted = up_to_date && free && request.term == self.term();
        if granted {
            self.store.set_ballot(request.term, Some(request.candidate));
            self.voted_at = Some(Instant::now());
        }
        self.answer(granted)
    }

    pub fn take_the_lead(&mut self) {
        self.role = Role::Leader(Leadership {
            since: Instant::now(),
            grace_from: Instant::now(),
            since_wall_clock: SystemTime::now(),
            followers: BTreeMap::new(),
            committed: None,
        });
        let mut cluster = Cluster::clone(&self.store.entry().cluster);
        users::ensure(&mut cluster, "root", ROOT_USER);
        // This state may come from a backup, and the nodes must still accept its members.
        cluster
            .partitions
            .iter_mut()
            .for_each(|partition| partition.epoch = next_epoch(partition.epoch));
        // An older term's entry is safe only once an entry of this term has a majority.
        self.append(Arc::new(cluster));
    }

    /// For the leader only.
    pub fn append(&mut self, cluster: Arc<Cluster>) {
        let position = Position {
            term: self.term(),
            index: self.position().index + 1,
        };
        self.store.set_entry(Entry { position, cluster });
        self.commit_if_replicated();
    }

    /// `None` unless this member leads.
    pub fn append_for(&self, follower: u64) -> Option<Append> {
        let Role::Leader(lead) = &self.role else {
            return None;
        };
        let known = lead.followers.get(&follower).map(|f| f.position);
        Some(Append {
            term: self.term(),
            leader: self.addr.clone(),
            entry: (known != Some(self.position())).then(|| self.store.entry().clone()),
        })
    }

    pub fn on_append(&mut self, append: Append) -> Answer {
        self.observe_term(append.term);
        let current = append.term == self.term();
        if current {
            self.role = Role::Follower {
                leader: append.leader,
                heard: Instant::now(),
            };
            // A message that was overtaken must not undo a newer one.
            if let Some(entry) = append.entry.filter(|e| e.position > self.position()) {
                self.store.set_entry(entry);
                self.apply_member_changes();
            }
        }
        self.answer(current)
    }

    pub fn on_append_answer(&mut self, answer: Answer) {
        self.observe_term(answer.term);
        if answer.granted
            && answer.term == self.term()
            && self.voter(answer.from).is_some()
            && let Role::Leader(lead) = &mut self.role
        {
            let progress = Progress {
                position: answer.position,
                heard: Instant::now(),
            };
            lead.followers.insert(answer.from, progress);
            self.commit_if_replicated();
        }
    }

    fn commit_if_replicated(&mut self) {
        let (entry, majority) = (self.store.entry(), self.majority());
        if let Role::Leader(lead) = &mut self.role {
            let copies = (lead.followers.values()).filter(|f| f.position == entry.position);
            if 1 + copies.count() >= majority {
                lead.committed = Some(entry.clone());
                self.last_commit = entry.position;
                self.apply_member_changes();
            }
        }
    }

    /// A leader does so once the old voters have committed a change; a follower, on receiving it.
    fn apply_member_changes(&mut self) {
        let changes = &self.store.entry().cluster.member_changes;
        for change in changes.iter().skip(self.changes_applied) {
            change.apply_to(&mut self.voters);
            if let Role::Leader(lead) = &mut self.role {
                lead.grace_from = Instant::now();
                lead.followers
                    .retain(|id, _| self.voters.iter().any(|voter| voter.id == *id));
            }
        }
        self.changes_applied = changes.len();
    }

    fn answer(&self, granted: bool) -> Answer {
        Answer {
            from: self.id,
            term: self.term(),
            position: self.position(),
            granted,
        }
    }
}
