//! The leader's heartbeats, and what it remembers of the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Instant, SystemTime};

use super::Master;
use super::cluster::NodeRecord;
use super::raft::Leader;
use crate::http;
use crate::protocol::{Heartbeat, NodeKind, Partition, Report};
use crate::timing::{NODE_HEARTBEAT, NODE_TIMEOUT};

#[derive(Clone)]
pub struct Contact {
    term: u64,
    heard: Instant,
    pub report_time: SystemTime,
    pub report: Arc<Report>,
}

impl Contact {
    /// Stays true for a while after the node has died.
    pub fn is_active(&self) -> bool {
        self.heard.elapsed() < NODE_TIMEOUT
    }
}

/// By node id.
#[derive(Default)]
pub struct Heartbeats {
    contacts: Mutex<BTreeMap<u64, Contact>>,
    unanswered: Mutex<BTreeSet<u64>>,
}

impl Heartbeats {
    /// A new leader knows nothing, so every node is inactive until it answers again.
    pub fn contacts_in(&self, term: u64) -> BTreeMap<u64, Contact> {
        let mut contacts = self.contacts.lock().unwrap().clone();
        contacts.retain(|_, contact| contact.term == term);
        contacts
    }
}

pub fn send_while_leading(master: &Arc<Master>) {
    while !master.raft.is_stopped() {
        let leader = master.raft.leader();
        // Before the round, so that a new leader is always seen with inactive nodes for a moment.
        thread::sleep(NODE_HEARTBEAT);
        let Leader::Me(entry) = leader else { continue };
        let term = entry.position.term;
        for node in entry.cluster.nodes.iter().cloned() {
            let id = node.peer.id;
            if master.heartbeats.unanswered.lock().unwrap().insert(id) {
                let master = master.clone();
                let partitions: Vec<_> = entry
                    .cluster
                    .partitions_on(node.kind, &node.peer.addr)
                    .cloned()
                    .collect();
                thread::spawn(move || {
                    beat(&master, &node, partitions, term);
                    master.heartbeats.unanswered.lock().unwrap().remove(&id);
                });
            }
        }
    }
}

fn beat(master: &Master, node: &NodeRecord, partitions: Vec<Partition>, term: u64) {
    let heartbeat = Heartbeat {
        partitions,
        disabled_disks: node.drain.disabled_disks.clone(),
    };
    let Ok(report) = http::call::<Report>(&node.peer.addr, "/heartbeat", &heartbeat, NODE_TIMEOUT)
    else {
        return;
    };
    // A node that still runs from before the stores were wiped may have another id.
    if report.node_id != node.peer.id {
        return;
    }
    let moved = node.kind == NodeKind::Meta && report.zone != node.zone;
    if moved || report.disks != node.disks {
        // If this fails, the next heartbeat finds the same difference.
        let _ = master.raft.change(|cluster| {
            if moved {
                let set = cluster.set_with_room(
                    node.kind,
                    &report.zone,
                    master.settings.node_set_capacity,
                );
                let record = cluster.node_mut(node.kind, &node.peer.addr)?;
                (record.zone, record.node_set) = (report.zone.clone(), set);
            }
            cluster.node_mut(node.kind, &node.peer.addr)?.disks = report.disks.clone();
            Ok(())
        });
    }
    let contact = Contact {
        term,
        heard: Instant::now(),
        report_time: SystemTime::now(),
        report: Arc::new(report),
    };
    let mut contacts = master.heartbeats.contacts.lock().unwrap();
    contacts.insert(node.peer.id, contact);
}
