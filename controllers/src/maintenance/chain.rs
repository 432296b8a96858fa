//! The processors that an `allocate` passes. Each may refuse the call or add to it; only the last changes anything.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::{Desk, Fault, LoanState, Program};
use crate::block::{Block, Reason};
use crate::diagnostic::suggest;
use crate::host::Host;
use crate::ledger::Ledger;
use crate::names::{HostName, QueueName, ResourceName};
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Allocate {
    pub response_id: i64,
    /// All hosts that are still wanted. Without it, those of the last call.
    pub asks: Option<Vec<HostName>>,
    #[serde(default)]
    pub releases: Vec<HostName>,
    pub constraints: Option<Constraints>,
    pub progress: Option<f64>,
}

/// How many hosts a program may have at once, those on their way back included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Constraints {
    pub max_hosts: Option<u64>,
    pub max_per_zone: Option<u64>,
    pub max_per_nodeset: Option<u64>,
    pub max_zones: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Allocation {
    pub response_id: i64,
    /// Each is told once.
    pub granted: Vec<Grant>,
    pub completed: Vec<HostName>,
    pub held: Vec<HostName>,
    pub returning: Vec<Waiting>,
    pub waiting: Vec<Waiting>,
    /// Of those that it holds. Nothing is taken from it.
    pub wanted_back: Vec<Waiting>,
    pub headroom: u64,
    /// Set while its queue is outside its windows.
    pub window_opens: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub host: HostName,
    pub hostname: String,
    pub ip: Ipv4Addr,
    pub zone: ResourceName,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub host: HostName,
    #[serde(flatten)]
    pub block: Block,
}

/// One call on its way down the chain.
struct Exchange {
    operation: u64,
    queue: QueueName,
    request: Allocate,
    asks: Option<Vec<Ipv4Addr>>,
    releases: Vec<Ipv4Addr>,
    reply: Allocation,
}

type Processor = fn(&mut Desk<'_>, &mut Exchange) -> Result<(), Fault>;

const CHAIN: [Processor; 5] = [find_hosts, check_placement, check_window, grant, explain];

pub(super) fn process(desk: &mut Desk<'_>, operation: u64, request: Allocate) -> Result<Allocation, Fault> {
    let queue = desk.ledger.operation(operation).map(|operation| operation.queue.clone()).unwrap_or_default();
    let mut exchange =
        Exchange { operation, queue, request, asks: None, releases: Vec::new(), reply: Allocation::default() };
    CHAIN.iter().try_for_each(|processor| processor(desk, &mut exchange))?;
    Ok(exchange.reply)
}

fn find_hosts(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    let mut seen = BTreeSet::new();
    let asks = exchange.request.asks.as_ref().map(|names| {
        names
            .iter()
            .filter(|name| seen.insert(*name))
            .map(|name| Ok(desk.ledger.find_host(name.as_str())?.ip))
            .collect::<Result<_, Fault>>()
    });
    exchange.asks = asks.transpose()?;
    for name in BTreeSet::from_iter(&exchange.request.releases) {
        // A host may have left the manifests while it was lent. One that is lent to nobody has been released before.
        let named = desk.ledger.find_host(name.as_str()).map(|host| host.ip);
        let loan = desk.ledger.loans().find(|(_, ip, loan)| loan.host == *name || named == Ok(*ip));
        match loan {
            Some((holder, ip, _)) if holder.id == exchange.operation => exchange.releases.push(ip),
            Some((holder, ..)) => {
                return Err(Fault::InvalidRequest(format!("{name} is lent to operation {}", holder.id)));
            }
            None => exchange.releases.push(named?),
        }
    }
    Ok(())
}

fn check_placement(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    let (queue, most) = (&exchange.queue, desk.ledger.most_hosts(&exchange.queue));
    let Constraints { max_hosts, max_per_zone, max_per_nodeset, max_zones } =
        exchange.request.constraints.unwrap_or_default();
    let least = exchange.asks.as_ref().is_some_and(|asks| !asks.is_empty()).into();
    if [max_hosts, max_per_zone, max_per_nodeset, max_zones].contains(&Some(0)) {
        Err(Fault::InvalidRequest("a constraint of 0 allows nothing; ask for no host instead".into()))
    } else if max_hosts.unwrap_or(least) > most {
        Err(Fault::InvalidRequest(format!("the most hosts that the queue {queue} may hold at once is {most}")))
    } else {
        Ok(())
    }
}

fn check_window(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    exchange.reply.window_opens =
        Some(desk.ledger.cluster.queues.opens(&exchange.queue, desk.now)).filter(|opens| *opens > desk.now);
    Ok(())
}

fn grant(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    let (id, now) = (exchange.operation, desk.now);
    let program = desk.ledger.program_mut(id).ok_or(Fault::AttemptNotFound(String::new()))?;
    program.progress = exchange.request.progress.map_or(program.progress, |progress| progress.clamp(0.0, 1.0));
    program.constraints = exchange.request.constraints.unwrap_or(program.constraints);
    let held: Vec<_> = program.held().collect();
    program.asks = exchange.asks.take().unwrap_or(program.asks.clone());
    program.asks.retain(|ip| !held.contains(ip) && !exchange.releases.contains(ip));
    for (ip, loan) in &mut program.loans {
        if exchange.releases.contains(ip) || !loan.delivered && !program.asks.contains(ip) {
            loan.take_back(now);
        }
    }
    exchange.reply.completed = std::mem::take(&mut program.completed);
    let ready = if exchange.reply.window_opens.is_none() { desk.deliver(id) } else { Vec::new() };
    exchange.reply.granted = ready.into_iter().filter_map(|ip| desk.ledger.grant_of(id, ip)).collect();
    Ok(())
}

fn explain(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    let (ledger, id, reply) = (&*desk.ledger, exchange.operation, &mut exchange.reply);
    let Some(program) = ledger.operation(id).and_then(|operation| operation.program.as_ref()) else { return Ok(()) };
    let waiting =
        |ip: &Ipv4Addr, host: &HostName| Waiting { host: host.clone(), block: desk.plan.wait_for_host(id, *ip) };
    reply.waiting = program.asks.iter().filter_map(|ip| Some(waiting(ip, &ledger.host(*ip)?.name))).collect();
    for (ip, loan) in program.loans.iter().filter(|(_, loan)| loan.delivered) {
        let notice = waiting(ip, &loan.host);
        if loan.state == LoanState::Returning {
            reply.returning.push(notice);
        } else {
            reply.held.push(loan.host.clone());
            let is_from_before_the_grant = matches!(notice.block.reason, Reason::Checking | Reason::InProgress);
            reply.wanted_back.extend((!is_from_before_the_grant).then_some(notice));
        }
    }
    let room = desk.plan.queues.iter().filter(|queue| queue.name.contains(&exchange.queue));
    reply.headroom = room.map(|queue| queue.max.saturating_sub(queue.used)).min().unwrap_or(0);
    Ok(())
}

impl Program {
    /// Passes if one more loan, of `host`, keeps to the program's own constraints.
    pub(crate) fn allows(&self, host: &Host, taken: &[&Host]) -> Result<(), Block> {
        let Constraints { max_hosts, max_per_zone, max_per_nodeset, max_zones } = self.constraints;
        let in_zone = || taken.iter().filter(|other| other.zone == host.zone);
        let other_zones: BTreeSet<_> =
            taken.iter().map(|other| &other.zone).filter(|zone| **zone != host.zone).collect();
        let counts = [
            ("maxHosts", max_hosts, taken.len()),
            ("maxPerZone", max_per_zone, in_zone().count()),
            ("maxPerNodeset", max_per_nodeset, in_zone().filter(|other| other.nodeset == host.nodeset).count()),
            ("maxZones", max_zones, other_zones.len()),
        ];
        let reached = counts.into_iter().find(|(_, most, count)| most.is_some_and(|most| *count as u64 >= most));
        reached
            .map_or(Ok(()), |(name, ..)| Err(Block::wait(Reason::AwaitingTurn, format!("its own `{name}` is reached"))))
    }
}

impl Ledger {
    /// By short name or address.
    pub fn find_host(&self, name: &str) -> Result<&Host, Fault> {
        let found = self.known_hosts().filter(|host| host.name.as_str() == name || host.ip.to_string() == name).last();
        found.ok_or_else(|| {
            let names: BTreeSet<_> = self.known_hosts().map(|host| host.name.as_str()).collect();
            let shown = &name[..name.floor_char_boundary(100)];
            Fault::InvalidRequest(format!("there is no host `{shown}`; {}", suggest(shown, names)))
        })
    }

    pub(super) fn grant_of(&self, operation: u64, ip: Ipv4Addr) -> Option<Grant> {
        let (host, loan) = (self.host(ip), self.operation(operation)?.program.as_ref()?.loans.get(&ip)?);
        let hostname = host.and_then(Host::hostname).map_or(ip.to_string(), String::from);
        Some(Grant { host: loan.host.clone(), hostname, ip, zone: host.map_or("".into(), |host| host.zone.clone()) })
    }
}
