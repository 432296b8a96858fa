//! The safety rules, judged by what is really so in the world and never by what adm believes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use adm_controllers::model::names::{HostPath, InstanceKey, MasterId, PartitionId};
use adm_controllers::model::role::Role;
use adm_controllers::plan::{InstanceFiles, Order};
use adm_controllers::state::observed::State;

use crate::world::{Container, World, peers};

/// A fault this recent may have struck after adm's last look: evidence may be 5 s old, and a stop may take 10 s to prepare.
const UNNOTICED: u64 = 16_000;

pub type Removal = (InstanceKey, Option<HostPath>);

#[derive(Clone, Default)]
pub struct Referee {
    pub breaches: Vec<String>,
    /// What a person has agreed to remove.
    pub approved: BTreeSet<Removal>,
    /// The partitions that a person lets each node's next stop put at risk.
    pub waived: BTreeMap<InstanceKey, BTreeSet<PartitionId>>,
    /// The instances of which the store has a record.
    pub recorded: BTreeSet<String>,
    pub ever_voters: BTreeSet<MasterId>,
    /// The datanodes whose stops a person lets applications notice.
    pub downtime: BTreeSet<InstanceKey>,
    /// Each would be a line in a gateway's error log.
    pub denied_requests: usize,
    /// When adm last started each instance.
    pub launched: BTreeMap<InstanceKey, u64>,
    /// When a fault last struck each instance.
    pub struck: BTreeMap<InstanceKey, u64>,
}

impl World {
    pub fn require(&mut self, holds: bool, rule: u8, what: impl FnOnce() -> String) {
        self.referee.breaches.extend(
            (!holds).then(|| format!("rule {rule} is broken at {} ms: {}", self.now, what())),
        );
    }

    /// Rule 2.
    pub fn judge_forgetting(&mut self, record: &str) {
        let has_container = self.containers.keys().any(|key| key.to_string() == record);
        self.require(!has_container, 2, || {
            format!("{record} is forgotten while it has a container")
        });
    }

    /// Rule 3.
    pub fn judge_start(&mut self, key: InstanceKey) {
        let (container, machine) = (&self.containers[&key], &self.machines[&key.ip]);
        let (instance, runs) = (&container.order.instance, container.state == State::Running);
        let masked = &machine.directories[&instance.home].masked;
        let mut paths = instance
            .places
            .iter()
            .map(|place| &place.path)
            .filter(|path| runs && !masked.contains(path));
        let bare = paths
            .find(|path| machine.unmounted.contains_key(path))
            .cloned();
        self.require(bare.is_none(), 3, || {
            format!("{key} starts on {bare:?}, which is not mounted")
        });
    }

    /// Rule 3, for a node that meets the masters: it expires what they do not list, which is a loss unless
    /// they have moved it.
    pub fn judge_boot(&mut self, key: InstanceKey, found: &BTreeSet<PartitionId>) {
        let is_unknown = |id: &&PartitionId| self.masters.holders(key.role, **id).next().is_none();
        let expired: Vec<_> = found.iter().filter(is_unknown).collect();
        self.require(expired.is_empty(), 3, || {
            format!("{key} expires its partitions {expired:?}")
        });
    }

    /// Rule 3, for whatever may cost the masters their leader: a datanode that gets no answer as it starts expires all
    /// that it holds.
    pub fn judge_election(&mut self) {
        let is_exposed = |(key, it): &(&InstanceKey, &Container)| {
            key.role == Role::DataNode
                && (it.state, &it.loaded) == (State::Running, &None)
                && self.now <= it.boots
                && self.referee.launched.get(key) == Some(&it.started)
                && !self.partitions_of(&it.order.instance).is_empty()
        };
        let starting = self.containers.iter().find(is_exposed).map(|it| *it.0);
        self.require(starting.is_none(), 3, || {
            format!("the masters are disturbed while {starting:?} starts")
        });
    }

    /// Rule 9, for a mount.
    pub fn judge_unmounting(&mut self, key: InstanceKey) {
        let is_used = key.role == Role::Client
            && self.serving(key).is_some()
            && self.machines[&key.ip].uses_mount;
        self.require(!is_used, 9, || {
            format!("{key} is pulled away from a program")
        });
    }

    /// Rule 4, for a stop. A server that has not caught up counts as down, and what is down may always be restarted.
    pub fn judge_stop(&mut self, key: InstanceKey) {
        if !self.is_caught_up(key) {
            return;
        }
        if self.is_voter(key) && self.masters.leader.is_some() {
            self.judge_election();
        }
        let loaded = self.containers[&key].loaded.clone().unwrap_or_default();
        self.judge_writes(key);
        let waived = self.referee.waived.remove(&key).unwrap_or_default();
        self.judge_disturbance(key, &(&loaded - &waived));
    }

    /// Rule 4, for a loan. Each stop has been judged by itself, so none may be left to the borrower. A mount holds no
    /// replica, and is left to the programs that use it.
    pub fn judge_grant(&mut self, host: Ipv4Addr) {
        let mut servers = self.containers.iter();
        let running = servers
            .find(|(key, it)| key.ip == host && key.role.is_server() && it.state != State::Stopped)
            .map(|(key, _)| *key);
        self.require(running.is_none(), 4, || {
            format!("{host} is lent while {running:?} runs")
        });
    }

    /// Rule 4, for a master that leaves.
    pub fn judge_leaving(&mut self, key: InstanceKey) {
        let staying: Vec<_> = self
            .masters
            .voters
            .values()
            .filter(|voter| **voter != key)
            .collect();
        let down = staying
            .iter()
            .filter(|voter| self.is_known_to_be_down(***voter, None))
            .count();
        self.require(2 * down < staying.len(), 4, || {
            format!("{key} leaves, and most of the others are not whole")
        });
    }

    /// As a server, or as a replica of this partition.
    fn is_known_to_be_down(&self, key: InstanceKey, partition: Option<PartitionId>) -> bool {
        let is_excused = self
            .referee
            .struck
            .get(&key)
            .is_some_and(|at| self.now < at + UNNOTICED);
        let lacks = |id| !self.has_loaded(key, id) || self.masters.repairs.contains_key(&(key, id));
        !is_excused && (!self.is_caught_up(key) || partition.is_some_and(lacks))
    }

    /// Rule 4, for taking these replicas of `key` away. A master has none.
    pub fn judge_disturbance(&mut self, key: InstanceKey, partitions: &BTreeSet<PartitionId>) {
        let is_down = |peer: &InstanceKey, id| *peer != key && self.is_known_to_be_down(*peer, id);
        let of_masters = self
            .masters
            .voters
            .values()
            .copied()
            .filter(|peer| self.is_voter(key) && is_down(peer, None));
        let of_nodes = partitions.iter().flat_map(|id| {
            self.masters
                .holders(key.role, *id)
                .filter(move |peer| is_down(peer, Some(*id)))
        });
        let down: BTreeSet<_> = of_masters
            .chain(of_nodes)
            .map(|peer| peer.to_string())
            .collect();
        self.require(down.is_empty(), 4, || {
            format!("{key} is disturbed while {down:?} are not whole")
        });
    }

    /// Whether rule 9 binds a step on this node: nobody has agreed to downtime, and no fault may have gone unnoticed.
    fn must_go_unnoticed(&self, key: InstanceKey) -> bool {
        let Referee {
            downtime,
            waived,
            struck,
            ..
        } = &self.referee;
        let is_calm = struck.values().all(|at| self.now >= at + UNNOTICED);
        key.role == Role::DataNode
            && is_calm
            && !downtime.contains(&key)
            && !waived.contains_key(&key)
    }

    /// Rule 9, for a stop: a client that can write must know a partition that does without the node.
    fn judge_writes(&mut self, key: InstanceKey) {
        if !self.must_go_unnoticed(key) {
            return;
        }

        let is_stranded = |list: &BTreeSet<PartitionId>| {
            let mut usable = list.iter().filter(|id| self.can_append(**id)).peekable();
            usable.peek().is_some() && usable.all(|id| self.has_loaded(key, *id))
        };
        let stranded = self
            .volumes
            .by_name
            .iter()
            .find(|(_, volume)| is_stranded(&volume.list));
        let stranded = stranded.map(|(name, _)| name.clone());
        self.require(stranded.is_none(), 9, || {
            format!("{key} stops, and {stranded:?} refuses writes")
        });
    }

    /// Rule 9, for a batch of moves: a write to a partition that has moved fails, so no client may still try one.
    pub fn judge_moving(&mut self, key: InstanceKey, partitions: &BTreeSet<PartitionId>) {
        if !self.must_go_unnoticed(key) {
            return;
        }
        let mut listed = self
            .volumes
            .by_name
            .values()
            .flat_map(|volume| volume.list.intersection(partitions));
        let used = listed.find(|id| self.can_append(**id)).copied();
        self.require(used.is_none(), 9, || {
            format!("partition {used:?} leaves {key} while a client writes to it")
        });
    }

    /// Rule 5.
    pub fn judge_removal(&mut self, removal: Removal) {
        let is_approved = self.referee.approved.contains(&removal);
        self.require(is_approved, 5, || {
            format!("nobody has agreed to remove {} {:?}", removal.0, removal.1)
        });
    }

    /// Rule 5, for a directory that is given up.
    pub fn judge_release(&mut self, key: InstanceKey, path: &HostPath) {
        let listed = self
            .masters
            .nodes
            .get(&key)
            .map(|node| node.listed.clone())
            .unwrap_or_default();
        let machine = &self.machines[&key.ip];
        let is_empty = machine
            .unmounted
            .get(path)
            .or(machine.directories.get(path))
            .is_none_or(|it| it.partitions.is_disjoint(&listed));
        self.require(is_empty && !self.is_voter(key), 5, || {
            format!("{path} of {key} is given up while the cluster counts on it")
        });
    }

    /// Rules 6 and 7.
    pub fn judge_writing(&mut self, order: &Order, files: &InstanceFiles) {
        let key = order.instance.key;
        self.require(self.referee.recorded.contains(&key.to_string()), 7, || {
            format!("{key} is written before its intent is stored")
        });
        for path in files.marks.iter().map(|file| &file.directory) {
            let found = self.machine(key.ip).directory(path);
            let is_ours = found.mark.is_some() || found.occupant.is_none();
            self.require(is_ours, 6, || {
                format!("{path} on {} is someone else's", key.ip)
            });
        }
        if key.role == Role::Master && !self.masters.voters.is_empty() {
            let is_committed = |id: &MasterId| {
                self.referee.ever_voters.contains(id) || order.instance.master_id == Some(*id)
            };
            self.require(peers(&files.config).keys().all(is_committed), 7, || {
                format!("{key} is told of a master that has not joined")
            });
        }
    }
}
