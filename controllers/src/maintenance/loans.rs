//! A loan holds a host's slot from before its instances stop until they have caught up again.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::{Desk, Program};
use crate::block::{Block, Reason};
use crate::event::Event;
use crate::health;
use crate::ledger::{Ledger, Record};
use crate::names::{HostName, InstanceKey};
use crate::observed::Observed;
use crate::operation::{Operation, OperationState, OperationStep, StepState};
use crate::plan::{Action, Decision};
use crate::safety::gate::Gate;
use crate::time::Timestamp;
use crate::world::World;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loan {
    pub host: HostName,
    pub state: LoanState,
    /// When it entered that state.
    pub since: Timestamp,
    /// The program has been told of it, and may have taken the host down. Until then it can be taken back.
    pub delivered: bool,
    /// The instances that served or were about to, and are not back yet.
    pub away: Vec<(InstanceKey, Gate)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LoanState {
    Stopping,
    Lent,
    Returning,
}

impl Loan {
    pub(crate) fn new(world: &World<'_>, host: HostName, ip: Ipv4Addr) -> Self {
        let is_up = |record: &&Record| match health::serving(world, record).map_err(|block| block.reason) {
            Ok(_) | Err(Reason::Starting) => true,
            Err(reason) => record.has_been_ready() && matches!(reason, Reason::NotRunning | Reason::Inactive),
        };
        let serving = world.ledger.servers_on(ip).filter(is_up);
        let gate =
            |record: &Record| Gate::before_stop(world, record.applied.key).excusing(record.waived.iter().flatten());
        let away = serving.map(|record| (record.applied.key, gate(record))).collect();
        Self { host, state: LoanState::Stopping, since: world.now, delivered: false, away }
    }

    pub(crate) fn take_back(&mut self, now: Timestamp) {
        if self.state != LoanState::Returning {
            (self.state, self.since) = (LoanState::Returning, now);
        }
    }

    fn awaits(&self, key: InstanceKey) -> bool {
        self.away.iter().any(|(away, _)| *away == key)
    }

    fn advanced(&self, world: &World<'_>, ip: Ipv4Addr) -> Self {
        let mut next = self.clone();
        match self.state {
            LoanState::Stopping if world.ledger.servers_on(ip).all(|record| world.is_stopped(record)) => {
                (next.state, next.since) = (LoanState::Lent, world.now);
            }
            // An instance may have come up since the turn was given.
            LoanState::Stopping => {
                next.away.extend(
                    Self::new(world, self.host.clone(), ip).away.into_iter().filter(|(key, _)| !self.awaits(*key)),
                );
            }
            LoanState::Lent => {}
            LoanState::Returning => {
                let awaited: Vec<_> = self.awaited(world).map(|(key, _)| key).collect();
                next.away.retain(|(key, _)| awaited.contains(key));
            }
        }
        next
    }

    /// Each instance that is not back, with what it lacks.
    pub(crate) fn awaited<'a>(&'a self, world: &'a World<'a>) -> impl Iterator<Item = (InstanceKey, Block)> {
        self.away
            .iter()
            .filter_map(|(key, gate)| Some((*key, gate.require_returned(world, world.ledger.records.get(key)?).err()?)))
    }
}

impl Program {
    /// The hosts that it knows it has.
    pub(super) fn held(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.loans.iter().filter(|(_, loan)| loan.delivered && loan.state == LoanState::Lent).map(|(ip, _)| *ip)
    }

    pub(crate) fn give_all_back(&mut self, now: Timestamp) {
        self.asks.clear();
        self.loans.values_mut().for_each(|loan| loan.take_back(now));
    }
}

impl Desk<'_> {
    /// Gives the hosts that are ready for the program, which from now on cannot be taken back.
    pub(super) fn deliver(&mut self, id: u64) -> Vec<Ipv4Addr> {
        let is_due = |ip: &Ipv4Addr, loan: &Loan| {
            loan.state == LoanState::Lent && !loan.delivered && self.plan.turns.deliverable.contains(ip)
        };
        let operation = self.ledger.operation_mut(id).filter(|operation| operation.state == OperationState::Running);
        let Some(program) = operation.and_then(|operation| operation.program.as_mut()) else { return Vec::new() };
        let mut delivered = Vec::new();
        for (ip, loan) in program.loans.iter_mut().filter(|(ip, loan)| is_due(ip, loan)) {
            loan.delivered = true;
            delivered.push(*ip);
            self.events.push(Event::new(self.now, &loan.host, "Granted", format!("operation {id} has it")));
        }
        program.asks.retain(|ip| !delivered.contains(ip));
        delivered
    }
}

impl Ledger {
    pub fn loans(&self) -> impl Iterator<Item = (&Operation, Ipv4Addr, &Loan)> {
        self.programs()
            .flat_map(|(operation, program)| program.loans.iter().map(move |(ip, loan)| (operation, *ip, loan)))
    }

    /// A host has at most one.
    pub fn loan(&self, ip: Ipv4Addr) -> Option<(&Operation, &Loan)> {
        self.programs().find_map(|(operation, program)| Some((operation, program.loans.get(&ip)?)))
    }

    /// Why adm leaves the host alone.
    pub(crate) fn lent(&self, ip: Ipv4Addr) -> Option<Block> {
        let (operation, loan) = self.loan(ip).filter(|(_, loan)| loan.state != LoanState::Returning)?;
        let (host, id) = (&loan.host, operation.id);
        let is_entry = operation.program.as_ref().is_some_and(|program| program.entry.is_some());
        let hint = if is_entry {
            format!("run `adm maintain exit {host}`")
        } else {
            format!("let it finish, or run `adm op kill {id}`")
        };
        Some(
            Block::wait(Reason::Lent, format!("{host} is lent to operation {id} of {}", operation.owner))
                .with_hint(hint),
        )
    }

    /// The instances that count as down because of a loan, whatever is seen of them.
    pub(crate) fn lent_instances(&self) -> impl Iterator<Item = InstanceKey> {
        self.loans().flat_map(|(_, ip, loan)| match loan.state {
            LoanState::Returning => loan.away.iter().map(|(key, _)| *key).collect::<Vec<_>>(),
            LoanState::Stopping | LoanState::Lent => self.servers_on(ip).map(|record| record.applied.key).collect(),
        })
    }

    /// Lends the hosts whose instances have stopped, and ends the loans whose instances are back.
    pub(crate) fn advance_loans(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        let world = World { ledger: self, observed, now };
        let advanced: Vec<_> = self.loans().map(|(to, ip, loan)| (to.id, ip, loan.advanced(&world, ip))).collect();
        let mut events = Vec::new();
        for (id, ip, loan) in advanced {
            for record in
                self.records.values_mut().filter(|it| loan.state == LoanState::Lent && it.applied.key.ip == ip)
            {
                record.waived = None;
            }
            let Some(Operation { program: Some(program), steps, .. }) = self.operation_mut(id) else { continue };
            let is_back = |step: &&mut OperationStep| step.key.ip == ip && step.is_open() && !loan.awaits(step.key);
            steps.iter_mut().filter(is_back).for_each(|step| step.end(StepState::Done, now));
            if loan.state == LoanState::Returning && loan.away.is_empty() {
                let message = format!("it is back from operation {id}, and its slot is free");
                events.push(Event::new(now, &loan.host, "Returned", message));
                program.completed.extend(loan.delivered.then_some(loan.host));
                program.loans.remove(&ip);
            } else {
                program.loans.insert(ip, loan);
            }
        }
        events
    }

    /// Carries out what a plan has decided of a program.
    pub(crate) fn decide(&mut self, id: u64, decision: &Decision, now: Timestamp) -> Option<Event> {
        if let Decision::Lend(_, _, charge) = decision {
            self.cluster.turns.apply(charge);
        }
        let labels = |loan: &Loan| loan.away.iter().map(|(key, _)| (*key, self.label(*key))).collect::<Vec<_>>();
        let stopping = if let Decision::Lend(_, loan, _) = decision { labels(loan) } else { Vec::new() };
        let operation = self.operation_mut(id)?;
        let program = operation.program.as_mut()?;
        match decision {
            Decision::Launch => {
                program.launched = true;
                let begins = program.entry.is_some() && operation.state == OperationState::Accepted;
                begins.then(|| operation.enter(OperationState::Running, "its queue has room".into(), now))
            }
            Decision::Lend(ip, loan, _) => {
                program.loans.insert(*ip, loan.clone());
                let step = |(key, label)| OperationStep {
                    state: StepState::Active,
                    started: Some(now),
                    ..OperationStep::pending(key, label, Action::Stop, format!("{} is lent", loan.host))
                };
                operation.steps.extend(stopping.into_iter().map(step));
                Some(Event::new(
                    now,
                    &loan.host,
                    "Lending",
                    format!("it is the turn of operation {id}, in the queue {}", operation.queue),
                ))
            }
            Decision::TakeBack(ip, cause) => {
                let loan = program.loans.get_mut(ip).filter(|loan| !loan.delivered)?;
                loan.take_back(now);
                Some(Event::new(now, &loan.host, "TakenBack", format!("operation {id} must wait again: {cause}")))
            }
        }
    }
}
