//! The order of one program's calls. None of it is stored: after a restart, a program registers again.

use std::collections::BTreeMap;

use super::Fault;
use super::chain::Allocation;
use crate::model::time::Timestamp;

/// By operation.
pub type Sessions = BTreeMap<u64, Session>;

#[derive(Clone, Debug)]
pub struct Session {
    /// `None` until the program has registered.
    pub last: Option<Allocation>,
    pub(super) heard: Timestamp,
}

pub enum Answer {
    Process,
    /// The program has not had the last reply. What it sends with this call is ignored.
    Replay(Allocation),
}

fn next(id: i64) -> i64 {
    if id == i64::from(i32::MAX) {
        0
    } else {
        id.saturating_add(1)
    }
}

impl Session {
    pub fn new(now: Timestamp) -> Self {
        Self {
            last: None,
            heard: now,
        }
    }

    pub fn is_registered(&self) -> bool {
        self.last.is_some()
    }

    pub(super) fn require_registered(&self) -> Result<(), Fault> {
        if !self.is_registered() {
            return Err(Fault::NotRegistered);
        }
        Ok(())
    }

    pub(super) fn register(&mut self, again: bool) -> Result<(), Fault> {
        if self.is_registered() && !again {
            return Err(Fault::AlreadyRegistered);
        }
        self.last = Some(Allocation::default());
        Ok(())
    }

    pub fn answer(&self, id: i64) -> Result<Answer, Fault> {
        match &self.last {
            None => Err(Fault::NotRegistered),
            Some(last) if id == last.response_id => Ok(Answer::Process),
            Some(last) if next(id) == last.response_id => Ok(Answer::Replay(last.clone())),
            Some(last) => Err(Fault::InvalidResponseId(last.response_id)),
        }
    }

    /// Numbers the reply, and keeps it for a replay.
    pub(super) fn record(&mut self, reply: Allocation) -> Allocation {
        let response_id = self.last.as_ref().map_or(0, |last| next(last.response_id));
        self.last
            .insert(Allocation {
                response_id,
                ..reply
            })
            .clone()
    }
}
