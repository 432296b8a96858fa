//! The policy's node lists. A host that they bar gets no instance, whatever the manifests say.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::host::Host;
use crate::ledger::Ledger;
use crate::names::list;
use crate::request::Refusal;
use crate::time::Timestamp;

pub const DEFAULT_GRACE: Duration = Duration::from_secs(3600);

/// Each entry is a host's short name, hostname or IP address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// If it is empty, all hosts are included.
    pub include: BTreeSet<String>,
    pub exclude: BTreeSet<String>,
}

/// How long the drains of a barred host take their turns like any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grace {
    pub since: Timestamp,
    pub limit: Duration,
}

fn names_of(host: &Host) -> BTreeSet<String> {
    [host.name.to_string(), host.ip.to_string()].into_iter().chain(host.hostname().map(String::from)).collect()
}

impl Roster {
    pub fn bars(&self, host: &Host) -> bool {
        let names = names_of(host);
        !self.exclude.is_disjoint(&names) || !self.include.is_empty() && self.include.is_disjoint(&names)
    }
}

impl Ledger {
    fn barred_by(&self, roster: &Roster) -> BTreeMap<Ipv4Addr, Host> {
        self.known_hosts().filter(|host| roster.bars(host)).map(|host| (host.ip, host.clone())).collect()
    }

    /// Whether the host is barred and its grace is over, so that its drains wait for no turn or slot.
    pub fn is_overdue(&self, host: Ipv4Addr, now: Timestamp) -> bool {
        let waited = |grace: &Grace| Duration::from_millis(now.0.saturating_sub(grace.since.0));
        self.cluster.graces.get(&host).is_some_and(|grace| waited(grace) >= grace.limit)
    }

    /// `limit` replaces that of hosts which are barred already, but their grace does not begin again.
    pub(crate) fn refresh_nodes(
        &mut self,
        roster: Roster,
        limit: Option<Duration>,
        by: &str,
        now: Timestamp,
    ) -> Result<Event, Refusal> {
        let barred = self.barred_by(&roster);
        let changes_hosts = !barred.keys().eq(self.barred_by(&self.cluster.roster).keys());
        let earlier = std::mem::replace(&mut self.cluster.roster, roster);
        if changes_hosts && let Err(faults) = self.readmit(now) {
            self.cluster.roster = earlier;
            return Err(Refusal::Roster(faults));
        }
        let grace = |ip: &Ipv4Addr| {
            let grace = self.cluster.graces.get(ip).copied().unwrap_or(Grace { since: now, limit: DEFAULT_GRACE });
            (*ip, Grace { limit: limit.unwrap_or(grace.limit), ..grace })
        };
        self.cluster.graces = barred.keys().map(grace).collect();

        let hosts = if barred.is_empty() { "no host".into() } else { list(barred.values().map(|host| &host.name)) };
        let mut message = format!("{by} loaded the node lists, which exclude {hosts}");
        let (known, roster): (BTreeSet<_>, _) = (self.known_hosts().flat_map(names_of).collect(), &self.cluster.roster);
        let unknown = &(&roster.include | &roster.exclude) - &known;
        message.extend(
            (!unknown.is_empty() && !known.is_empty()).then(|| format!("; no host is called {}", list(unknown))),
        );
        if let Some(revision) = self.revision.as_ref().filter(|_| !self.awaited_consents().is_empty()) {
            message += &format!("; read `adm plan` and run `adm approve {}`", revision.plan_id);
        }
        Ok(Event::new(now, "cluster", "NodesRefreshed", message))
    }
}
