//! Raft's rules for one member, with pre-vote. [`super::raft`] carries the messages.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::store::{Entry, Position, Store};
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
    pub leader: u64,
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
    /// Only the followers that have answered in this term.
    pub followers: BTreeMap<u64, Progress>,
    /// `None` until this term's first entry has reached a majority.
    pub committed: Option<Entry>,
}

pub enum Role {
    Undecided,
    Follower { leader: u64, heard: Instant },
    Leader(Leadership),
}

pub struct Consensus {
    pub id: u64,
    pub majority: usize,
    pub store: Store,
    pub role: Role,
}

impl Consensus {
    pub fn term(&self) -> u64 {
        self.store.ballot().term
    }

    pub fn position(&self) -> Position {
        self.store.entry().position
    }

    /// Forgets a leader that has gone silent, and gives up a lead that has lost its majority.
    pub fn expire(&mut self) {
        let recent = |moment: Instant| moment.elapsed() < RAFT_TIMEOUT;
        let holds = match &self.role {
            Role::Undecided => true,
            Role::Follower { heard, .. } => recent(*heard),
            Role::Leader(lead) => {
                let active = lead.followers.values().filter(|f| recent(f.heard));
                recent(lead.since) || 1 + active.count() >= self.majority
            }
        };
        if !holds {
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
        VoteRequest { term, candidate: self.id, position: self.position(), trial }
    }

    pub fn on_vote_request(&mut self, request: VoteRequest) -> Answer {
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
        }
        self.answer(granted)
    }

    pub fn take_the_lead(&mut self) {
        self.role = Role::Leader(Leadership {
            since: Instant::now(),
            since_wall_clock: SystemTime::now(),
            followers: BTreeMap::new(),
            committed: None,
        });
        // An older term's entry is safe only once an entry of this term has a majority.
        self.append(self.store.entry().cluster.clone());
    }

    /// For the leader only.
    pub fn append(&mut self, cluster: Arc<Cluster>) {
        let position = Position { term: self.term(), index: self.position().index + 1 };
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
            leader: self.id,
            entry: (known != Some(self.position())).then(|| self.store.entry().clone()),
        })
    }

    pub fn on_append(&mut self, append: Append) -> Answer {
        self.observe_term(append.term);
        let current = append.term == self.term();
        if current {
            self.role = Role::Follower { leader: append.leader, heard: Instant::now() };
            // A message that was overtaken must not undo a newer one.
            if let Some(entry) = append.entry.filter(|e| e.position > self.position()) {
                self.store.set_entry(entry);
            }
        }
        self.answer(current)
    }

    pub fn on_append_answer(&mut self, answer: Answer) {
        self.observe_term(answer.term);
        if answer.granted
            && answer.term == self.term()
            && let Role::Leader(lead) = &mut self.role
        {
            let progress = Progress { position: answer.position, heard: Instant::now() };
            lead.followers.insert(answer.from, progress);
            self.commit_if_replicated();
        }
    }

    fn commit_if_replicated(&mut self) {
        let entry = self.store.entry();
        if let Role::Leader(lead) = &mut self.role {
            let copies = (lead.followers.values()).filter(|f| f.position == entry.position);
            if 1 + copies.count() >= self.majority {
                lead.committed = Some(entry.clone());
            }
        }
    }

    fn answer(&self, granted: bool) -> Answer {
        Answer { from: self.id, term: self.term(), position: self.position(), granted }
    }
}
