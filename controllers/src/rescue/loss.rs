//! Hosts that a person has declared lost. Their instances count as removed, with consent.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::impossible;
use crate::event::Event;
use crate::host::Host;
use crate::ledger::{Ledger, Record};
use crate::names::list;
use crate::observed::Observed;
use crate::plan::has_left;
use crate::request::Refusal;
use crate::time::Timestamp;
use crate::world::World;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tombstone {
    pub host: Host,
    /// Instances that have left the cluster, and whose containers could not be removed.
    pub buried: Vec<Record>,
}

impl Ledger {
    pub(super) fn declare_lost(&mut self, ip: Ipv4Addr, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        let Some(host) = self.host(ip).filter(|_| !self.cluster.tombstones.contains_key(&ip)).cloned() else {
            return impossible("it is no host of the cluster, or has been declared lost already");
        };
        self.cluster.tombstones.insert(ip, Tombstone { host: host.clone(), buried: Vec::new() });
        if let Err(faults) = self.readmit(now) {
            self.cluster.tombstones.remove(&ip);
            return impossible(format!("without {} there is no valid cluster: {}", host.name, list(faults)));
        }
        for program in self.operations.iter_mut().filter_map(|operation| operation.program.as_mut()) {
            program.loans.remove(&ip);
        }
        let instances = list(self.records_on(ip).map(|record| &record.applied.name));
        let message = format!(
            "{by} declared it lost; [{instances}] leave the cluster, and their replicas are rebuilt on other hosts"
        );
        Ok(Event::new(now, host.name, "HostLost", message).warn_if(true))
    }

    pub(super) fn forget_host(&mut self, ip: Ipv4Addr, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        let Some(tombstone) = self.cluster.tombstones.remove(&ip) else {
            return impossible("it has not been declared lost");
        };
        if let Err(faults) = self.readmit(now) {
            self.cluster.tombstones.insert(ip, tombstone);
            return impossible(format!("with that host there is no valid cluster: {}", list(faults)));
        }
        let message = format!(
            "{by} dropped its tombstone; adm no longer looks for its old containers, and the manifests may use it again"
        );
        Ok(Event::new(now, tombstone.host.name, "HostForgotten", message))
    }

    /// What has left the cluster is buried while its host is silent, and dug up to be removed when it answers.
    pub(super) fn advance_losses(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        let mut events = Vec::new();
        for ip in self.cluster.tombstones.keys().copied().collect::<Vec<_>>() {
            let world = World { ledger: self, observed, now };
            let gone: Vec<_> = self
                .records_on(ip)
                .filter(|record| has_left(&world, record))
                .map(|record| record.applied.key)
                .collect();
            let listed = self.blueprint().and_then(|wanted| wanted.hosts.get(&ip)).cloned();
            let has_records = self.records_on(ip).next().is_some();
            let Some(Tombstone { host, buried }) = self.cluster.tombstones.get_mut(&ip) else { continue };
            match observed.hosts.get(&host.access).map(|seen| seen.value.is_ok()) {
                _ if listed.is_none() && buried.is_empty() && !has_records => drop(self.cluster.tombstones.remove(&ip)),
                Some(false) => buried.extend(gone.iter().filter_map(|key| self.records.remove(key))),
                Some(true) if !buried.is_empty() => {
                    events.push(
                        Event::new(now, &host.name, "LostHostAnswers", "its old containers are removed").warn_if(true),
                    );
                    // An empty node may have registered again by itself.
                    let fresh = |old: Record| (old.applied.key, Record { drain: None, node_id: None, ..old });
                    self.records.extend(buried.drain(..).map(fresh));
                }
                _ => {}
            }
        }
        events
    }
}
