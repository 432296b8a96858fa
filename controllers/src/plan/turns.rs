//! Whose turn it is. Repairs go first, then role by role with the leading master last, within the budget of slots.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use super::{Action, Step, masters};
use crate::block::{Block, Reason};
use crate::call::Call;
use crate::ledger::Record;
use crate::names::{InstanceKey, list};
use crate::operation::{OperationState, Purpose, StepState};
use crate::role::Role;
use crate::safety::replicas::Replicas;
use crate::safety::stop::{self, Disturbance};
use crate::world::World;

struct Turns<'a> {
    world: World<'a>,
    order: &'a [Role],
    replicas: BTreeMap<Role, Replicas<'a>>,
    /// The hosts with something down on purpose, and what that is.
    slots: BTreeMap<Ipv4Addr, String>,
    budget: usize,
    /// Restarts that are under way or have just been given their turn.
    restarting: Vec<(Purpose, InstanceKey)>,
    /// Steps that others must not overtake.
    ahead: Vec<(Purpose, InstanceKey)>,
    /// A restart that needs only a moment or a slot, and so goes before a drain's next batch.
    eager: Option<InstanceKey>,
    changing: Option<InstanceKey>,
}

/// How many hosts may have something down on purpose.
pub fn budget(world: &World<'_>) -> usize {
    world.rollout().slots(world.ledger.records.keys().map(|key| key.ip).collect::<BTreeSet<_>>().len())
}

fn is_overdue(world: &World<'_>, step: &Step) -> bool {
    step.action == Action::Drain && world.ledger.is_overdue(step.key.ip, world.now)
}

/// Orders restarts and drains, and blocks those that must wait. `changing` is a master that is joining or leaving.
pub fn take_turns(world: &World<'_>, mut steps: Vec<Step>, order: &[Role], changing: Option<InstanceKey>) -> Vec<Step> {
    let ledger = world.ledger;
    let leader = world.observed.masters().and_then(|masters| masters.leader);
    // Dead nodes go first, as the others wait for them; then empty ones, lest they be given what leaves another.
    // Then a drain that has begun is finished.
    let among_drains = |step: &Step| {
        let record = ledger.records.get(&step.key).filter(|_| step.action == Action::Drain);
        record.map(|record| (!stop::is_down(world, step.key), !record.holding.is_empty(), record.drain.is_none()))
    };
    let position = |step: &Step| order.iter().position(|role| *role == step.role);
    let urgency = |step: &Step| (step.purpose > Some(Purpose::Repair), !is_overdue(world, step), step.purpose);
    steps.sort_by_key(|step| (urgency(step), position(step), Some(step.key) == leader, among_drains(step), step.key));

    let roles: BTreeSet<_> = steps.iter().map(|step| step.role).collect();
    let is_killed = ledger.latest(Purpose::Drain).is_some_and(|drain| drain.state == OperationState::Killed);
    let is_moving = |record: &&Record| !is_killed && record.batch().is_some_and(|batch| !batch.partitions.is_empty());
    let draining = ledger.records.values().filter(is_moving).filter(|record| !stop::is_down(world, record.applied.key));
    let restarting = ledger.gates().map(|(operation, step, _)| (step.key.ip, format!("operation {}", operation.id)));
    let mut turns = Turns {
        world: *world,
        order,
        replicas: roles.into_iter().map(|role| (role, Replicas::of(world, role))).collect(),
        slots: draining.map(|record| (record.applied.key.ip, "a drain".into())).chain(restarting).collect(),
        budget: budget(world),
        restarting: ledger.gates().map(|(operation, step, _)| (operation.purpose(), step.key)).collect(),
        ahead: Vec::new(),
        eager: None,
        changing,
    };
    let mut taken = Vec::new();
    for mut step in steps {
        taken.extend(turns.consider(&mut step));
        taken.push(step);
    }
    taken
}

impl Turns<'_> {
    /// Gives a step that must come first, if there is one.
    fn consider(&mut self, step: &mut Step) -> Option<Step> {
        let (purpose, record) = (step.purpose?, self.world.ledger.records.get(&step.key)?);
        // It will be judged once the masters have changed.
        if step.is_blocked_by(Reason::MastersChanging) {
            return None;
        }
        // A restart that waits for its own disks to drain may take days, and holds nobody back.
        let drops_disks =
            self.world.ledger.wanted(step.key).is_some_and(|new| record.applied.disks_beyond(new).count() > 0);
        let awaits_drain = step.action == Action::Restart && step.work.is_none() && drops_disks;
        let mut handover = None;
        if let Err(block) = self.verdict(step, purpose, record) {
            step.block(block);
        } else if step.work.is_some() {
            self.give_turn(step, purpose);
            handover = masters::hand_over_before(&self.world, step, self.replicas.get(&step.role)?);
        }
        // A held role keeps the later ones back only in an upgrade, where the order matters.
        if !(step.is_held() || awaits_drain) || step.diff.iter().any(|change| change.key == "(image)") {
            self.ahead.push((purpose, step.key));
        }
        if step.action == Action::Restart
            && [Reason::Checking, Reason::NoSlot].iter().any(|why| step.is_blocked_by(*why))
        {
            self.eager.get_or_insert(step.key);
        }
        handover
    }

    fn verdict(&self, step: &Step, purpose: Purpose, record: &Record) -> Result<(), Block> {
        let disturbance = match step.work.as_ref().map(|(_, work)| work.calls()) {
            Some([Call::Drain { partitions, .. }]) if !partitions.is_empty() => Disturbance::Move(partitions),
            _ if step.is_held() || step.action != Action::Restart => return Ok(()),
            _ => Disturbance::Restart,
        };
        let replicas = self.replicas.get(&step.role).ok_or_else(|| Block::checking("the partitions"))?;
        let safety = stop::ok_to_stop(&self.world, replicas, record, disturbance);
        let safety = safety.map_err(|objections| objections.block(&self.world, replicas));
        // One that is on its way back has its turn already, and an override takes it.
        let has_turn = record.waived.is_some() || self.restarting.iter().any(|(_, key)| *key == step.key);
        match safety {
            Err(block) if block.is_hold() => Err(block),
            _ if step.work.is_none() => Ok(()),
            _ if has_turn => safety,
            _ => {
                let before = self.comes_before(step, purpose).or_else(|| self.canary_before(record, purpose));
                let label = |key| self.world.ledger.label(key);
                before.map(label).map_or(safety, |label| Err(Block::after(label)))?;
                if is_overdue(&self.world, step) { Ok(()) } else { self.require_slot(step.key) }
            }
        }
    }

    fn comes_before(&self, step: &Step, purpose: Purpose) -> Option<InstanceKey> {
        let mut own = self.restarting.iter().chain(&self.ahead).filter(|(of, _)| *of == purpose).map(|(_, key)| *key);
        if purpose == Purpose::Drain {
            return self.eager.filter(|_| !is_overdue(&self.world, step)).or_else(|| {
                let mut others = own.chain(self.restarting.iter().map(|(_, key)| *key));
                others.find(|other| stop::overlaps(&self.world, *other, step.key))
            });
        }
        let position = |role| self.order.iter().position(|other| *other == role);
        let leads = self.world.observed.masters().is_some_and(|masters| masters.leader == Some(step.key));
        let masters = self.restarting.iter().map(|(_, key)| *key).filter(|key| key.role == Role::Master);
        let is_earlier = |other: &InstanceKey| match purpose {
            _ if other.role == step.role => leads,
            Purpose::Repair => false,
            _ => position(other.role) < position(step.role),
        };
        own.find(is_earlier).or(masters.chain(self.changing).filter(|_| step.role == Role::Master).min())
    }

    /// Until enough of a role group have come through, they go one at a time.
    fn canary_before(&self, record: &Record, purpose: Purpose) -> Option<InstanceKey> {
        let ledger = self.world.ledger;
        let group = |key| ledger.wanted(key).map(|wanted| wanted.resource());
        let is_sibling = |key: &InstanceKey| group(*key) == group(record.applied.key);
        let steps = ledger.latest(purpose).filter(|operation| operation.is_open()).into_iter().flat_map(|it| &it.steps);
        let through = steps.filter(|step| step.action == Action::Restart && step.state == StepState::Done);
        let is_trying = purpose == Purpose::Rollout
            && through.filter(|step| is_sibling(&step.key)).count() < self.world.rollout().canary;
        self.restarting.iter().filter(|(of, _)| is_trying && *of == purpose).map(|(_, key)| *key).find(is_sibling)
    }

    fn require_slot(&self, key: InstanceKey) -> Result<(), Block> {
        if self.slots.len() < self.budget || self.slots.contains_key(&key.ip) || stop::is_down(&self.world, key) {
            return Ok(());
        }
        let holders = list(self.slots.iter().map(|(ip, holder)| format!("{holder} on {ip}")));
        let message = format!("waiting for a slot: {} of {} are taken, by {holders}", self.slots.len(), self.budget);
        Err(Block::wait(Reason::NoSlot, message).with_hint("raise `rollout.maxUnavailable`, or run `adm op kill`"))
    }

    fn give_turn(&mut self, step: &Step, purpose: Purpose) {
        let moves_nothing = step.moves.is_some_and(|moves| moves.partitions == 0);
        if !moves_nothing && !stop::is_down(&self.world, step.key) {
            self.slots.entry(step.key.ip).or_insert_with(|| format!("the next {}", step.action));
        }
        if step.action == Action::Restart {
            self.restarting.push((purpose, step.key));
        }
        self.replicas.get_mut(&step.role).into_iter().for_each(|replicas| replicas.stop(step.key));
    }
}
