//! The processors that an `allocate` passes. Each may refuse the call or add to it; only the last changes anything.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Desk, Fault};
use crate::model::block::{Block, Reason};
use crate::model::diagnostic::suggest;
use crate::model::host::Host;
use crate::model::names::{HostName, QueueName, ResourceName};
use crate::model::time::Timestamp;
use crate::state::ledger::Ledger;
use crate::state::program::{Constraints, LoanState};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    pub host: HostName,
    pub hostname: String,
    #[schema(value_type = String, format = Ipv4)]
    pub ip: Ipv4Addr,
    pub zone: ResourceName,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = WaitingHost)]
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

pub(super) fn process(
    desk: &mut Desk<'_>,
    operation: u64,
    request: Allocate,
) -> Result<Allocation, Fault> {
    let queue = desk
        .ledger
        .operations
        .find(operation)
        .map(|operation| operation.queue.clone())
        .unwrap_or_default();
    let mut exchange = Exchange {
        operation,
        queue,
        request,
        asks: None,
        releases: Vec::new(),
        reply: Allocation::default(),
    };
    CHAIN
        .iter()
        .try_for_each(|processor| processor(desk, &mut exchange))?;
    Ok(exchange.reply)
}

fn find_hosts(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    let mut seen = BTreeSet::new();
    let asks = exchange.request.asks.as_ref().map(|names| {
        names
            .iter()
            .filter(|name| seen.insert(*name))
            .map(|name| Ok(find_host(desk.ledger, name.as_str())?.ip))
            .collect::<Result<_, Fault>>()
    });
    exchange.asks = asks.transpose()?;
    for name in BTreeSet::from_iter(&exchange.request.releases) {
        // A host may have left the manifests while it was lent. One that is lent to nobody has been released before.
        let named = find_host(desk.ledger, name.as_str()).map(|host| host.ip);
        let loan = desk
            .ledger
            .operations
            .loans()
            .find(|(_, ip, loan)| loan.host == *name || named == Ok(*ip));
        match loan {
            Some((holder, ip, _)) if holder.id == exchange.operation => exchange.releases.push(ip),
            Some((holder, ..)) => {
                return Err(Fault::InvalidRequest(format!(
                    "{name} is lent to operation {}",
                    holder.id
                )));
            }
            None => exchange.releases.push(named?),
        }
    }
    Ok(())
}

fn check_placement(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    let queue = &exchange.queue;
    let most = super::most_hosts(desk.ledger, &exchange.queue);
    let Constraints {
        max_hosts,
        max_per_zone,
        max_per_nodeset,
        max_zones,
    } = exchange.request.constraints.unwrap_or_default();
    let least = exchange
        .asks
        .as_ref()
        .is_some_and(|asks| !asks.is_empty())
        .into();
    if [max_hosts, max_per_zone, max_per_nodeset, max_zones].contains(&Some(0)) {
        Err(Fault::InvalidRequest(
            "a constraint of 0 allows nothing; ask for no host instead".into(),
        ))
    } else if max_hosts.unwrap_or(least) > most {
        Err(Fault::InvalidRequest(format!(
            "the most hosts that the queue {queue} may hold at once is {most}"
        )))
    } else {
        Ok(())
    }
}

fn check_window(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    exchange.reply.window_opens = Some(desk.ledger.cluster.queues.opens(&exchange.queue, desk.now))
        .filter(|opens| *opens > desk.now);
    Ok(())
}

fn grant(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    let (id, now) = (exchange.operation, desk.now);
    let program = desk
        .ledger
        .operations
        .program_mut(id)
        .ok_or(Fault::AttemptNotFound(String::new()))?;
    program.progress = exchange
        .request
        .progress
        .map_or(program.progress, |progress| progress.clamp(0.0, 1.0));
    program.constraints = exchange.request.constraints.unwrap_or(program.constraints);
    let held: Vec<_> = program.held().collect();
    program.asks = exchange.asks.take().unwrap_or(program.asks.clone());
    program
        .asks
        .retain(|ip| !held.contains(ip) && !exchange.releases.contains(ip));
    for (ip, loan) in &mut program.loans {
        if exchange.releases.contains(ip) || !loan.delivered && !program.asks.contains(ip) {
            loan.take_back(now);
        }
    }
    exchange.reply.completed = std::mem::take(&mut program.completed);
    let ready = if exchange.reply.window_opens.is_none() {
        desk.deliver(id)
    } else {
        Vec::new()
    };
    exchange.reply.granted = ready
        .into_iter()
        .filter_map(|ip| grant_of(desk.ledger, id, ip))
        .collect();
    Ok(())
}

fn explain(desk: &mut Desk<'_>, exchange: &mut Exchange) -> Result<(), Fault> {
    let ledger = &*desk.ledger;
    let id = exchange.operation;
    let reply = &mut exchange.reply;
    let Some(program) = ledger
        .operations
        .find(id)
        .and_then(|operation| operation.program.as_ref())
    else {
        return Ok(());
    };
    let waiting = |ip: &Ipv4Addr, host: &HostName| Waiting {
        host: host.clone(),
        block: desk.turns.wait_for_host(id, *ip),
    };
    reply.waiting = program
        .asks
        .iter()
        .filter_map(|ip| Some(waiting(ip, &ledger.host(*ip)?.name)))
        .collect();
    for (ip, loan) in program.loans.iter().filter(|(_, loan)| loan.delivered) {
        let notice = waiting(ip, &loan.host);
        if loan.state == LoanState::Returning {
            reply.returning.push(notice);
        } else {
            reply.held.push(loan.host.clone());
            let is_from_before_the_grant =
                matches!(notice.block.reason, Reason::Checking | Reason::InProgress);
            reply
                .wanted_back
                .extend((!is_from_before_the_grant).then_some(notice));
        }
    }
    let room = desk
        .turns
        .queues
        .iter()
        .filter(|queue| queue.name.contains(&exchange.queue));
    reply.headroom = room
        .map(|queue| queue.max.saturating_sub(queue.used))
        .min()
        .unwrap_or(0);
    Ok(())
}

/// By short name or address.
pub fn find_host<'a>(ledger: &'a Ledger, name: &str) -> Result<&'a Host, Fault> {
    let found = ledger
        .known_hosts()
        .filter(|host| host.name.as_str() == name || host.ip.to_string() == name)
        .last();
    found.ok_or_else(|| {
        let names: BTreeSet<_> = ledger
            .known_hosts()
            .map(|host| host.name.as_str())
            .collect();
        let shown = &name[..name.floor_char_boundary(100)];
        Fault::InvalidRequest(format!(
            "there is no host `{shown}`; {}",
            suggest(shown, names)
        ))
    })
}

pub(super) fn grant_of(ledger: &Ledger, operation: u64, ip: Ipv4Addr) -> Option<Grant> {
    let host = ledger.host(ip);
    let loan = ledger
        .operations
        .find(operation)?
        .program
        .as_ref()?
        .loans
        .get(&ip)?;
    let hostname = host
        .and_then(Host::hostname)
        .map_or(ip.to_string(), String::from);
    Some(Grant {
        host: loan.host.clone(),
        hostname,
        ip,
        zone: host.map_or("".into(), |host| host.zone.clone()),
    })
}
