//! What came of one round of turns.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use super::report::QueueStatus;
use crate::model::block::Block;
use crate::model::names::InstanceKey;
use crate::safety::writes::outage::Outages;
use crate::state::program::Loan;
use crate::state::queues::{Charge, Memory};

/// What a plan asks the ledger to do for a program.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Launch,
    Lend(Ipv4Addr, Loan, Charge),
    /// With the cause.
    TakeBack(Ipv4Addr, String),
}

/// What came of the turns, besides the steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub decisions: Vec<(u64, Decision)>,
    /// For an operation's host: why it is not lent yet, is wanted back, or is not back yet.
    pub waits: BTreeMap<(u64, Ipv4Addr), Block>,
    /// The hosts of which their programs may be told now.
    pub deliverable: BTreeSet<Ipv4Addr>,
    pub memory: Memory,
    pub outages: Outages,
    /// The datanodes that a loan or a drain needs to be read-only.
    pub steered: BTreeSet<InstanceKey>,
    pub queues: Vec<QueueStatus>,
}

impl Outcome {
    /// What the operation's next turn waits for.
    pub fn wait_of(&self, operation: u64) -> Option<&Block> {
        let members = self.queues.iter().flat_map(|queue| &queue.operations);
        members
            .filter(|member| member.id == operation)
            .find_map(|member| member.waits_for.as_ref())
    }

    pub(crate) fn wait_for_host(&self, operation: u64, host: Ipv4Addr) -> Block {
        self.waits
            .get(&(operation, host))
            .cloned()
            .unwrap_or_else(|| Block::checking("the host"))
    }
}
