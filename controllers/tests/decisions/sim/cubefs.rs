//! What calls do to the fake masters.

use std::collections::{BTreeMap, BTreeSet};

use adm_controllers::model::call::Call;
use adm_controllers::model::instance::Instance;
use adm_controllers::model::names::{
    HostPath, InstanceKey, MasterId, NodesetId, PartitionId, ResourceName,
};
use adm_controllers::model::role::Role;
use adm_controllers::state::observed::catalog::{UserView, VolumeView};
use adm_controllers::state::observed::{DrainProgress, PartitionFault, ZoneView};
use adm_controllers::workflows::drain::batch_size;

use super::Sim;

#[derive(Default)]
pub struct Masters {
    /// The host of the leader.
    pub leader: String,
    pub has_volumes: bool,
    pub unwell: BTreeSet<PartitionId>,
    pub faults: BTreeSet<(PartitionFault, PartitionId)>,
    pub highest_partition: PartitionId,
    /// Data partitions to which no replica can be added until they are unlocked.
    pub locked: BTreeSet<PartitionId>,
    pub voters: BTreeSet<MasterId>,
    pub zones: BTreeMap<ResourceName, ZoneView>,
    /// Set to keep a datanode's batch from succeeding.
    pub drains: Option<DrainProgress>,
    /// Calls have no effect.
    pub deaf: bool,
    pub media_type: Option<u64>,
    pub users: BTreeMap<ResourceName, UserView>,
    pub volumes: BTreeMap<ResourceName, VolumeView>,
    /// The data partitions that clients are told of, by volume. Other partitions belong to none.
    pub offered: BTreeMap<ResourceName, BTreeSet<PartitionId>>,
    /// The one node that clients are told leads partitions.
    pub partition_leader: Option<InstanceKey>,
    /// They refuse to add partitions.
    pub adds_none: bool,
    /// Batches that have been asked for, and not made yet.
    pub batches: BTreeMap<InstanceKey, Option<HostPath>>,
}

impl Masters {
    fn place(&mut self, node: InstanceKey, zone: &ResourceName, nodeset: Option<NodesetId>) {
        self.unplace(node);
        let zone = self.zones.entry(zone.clone()).or_insert(ZoneView {
            enabled: true,
            ..ZoneView::default()
        });
        let has_room = |id: &NodesetId| {
            zone.nodesets[id]
                .iter()
                .filter(|other| other.role == node.role)
                .count()
                < zone.capacities[id]
        };
        let id = nodeset
            .or(zone.nodesets.keys().copied().find(has_room))
            .unwrap_or(zone.nodesets.len() as u64 + 1);
        zone.nodesets.entry(id).or_default().insert(node);
        zone.capacities.entry(id).or_insert(18);
    }

    pub(super) fn unplace(&mut self, node: InstanceKey) {
        for nodes in self
            .zones
            .values_mut()
            .flat_map(|zone| zone.nodesets.values_mut())
        {
            nodes.remove(&node);
        }
    }
}

impl Sim {
    pub(super) fn register(&mut self, node: &Instance, nodeset: Option<NodesetId>) {
        let server = self.servers.entry(node.key).or_default();
        if server.listed.is_none() {
            server.listed = Some(BTreeSet::new());
            self.masters.place(node.key, &node.host.zone, nodeset);
        }
    }

    pub(super) fn call(&mut self, call: &Call, via: &Instance) {
        let masters = &mut self.masters;
        match call {
            _ if masters.deaf => {}
            Call::TakeLead => masters.leader = via.host.name.to_string(),
            Call::LeadPartition { .. } => {}
            Call::ChangeMembers(change) if change.joins => drop(masters.voters.insert(change.id)),
            Call::ChangeMembers(change) => {
                assert_ne!(via.key, change.key, "the leader is removed");
                masters.voters.remove(&change.id);
            }
            Call::Drain { node, disk, .. } => {
                masters.batches.insert(*node, disk.clone());
                self.servers
                    .get_mut(node)
                    .unwrap()
                    .closed_disks
                    .extend(disk.clone());
            }
            Call::DropReplica {
                node,
                partition,
                is_of_pair,
            } => {
                let listed = self.servers.get_mut(node).unwrap().listed.as_mut().unwrap();
                // At worst, the first drop goes to the emptied node, and leaves the other of a pair without a majority.
                let fault = (PartitionFault::NoLeader, *partition);
                if listed.remove(partition) && *is_of_pair && node.role == Role::DataNode {
                    masters.faults.insert(fault);
                } else {
                    masters.faults.remove(&fault);
                }
            }
            Call::AddReplica { node, partition }
                if node.role == Role::DataNode
                    && masters
                        .faults
                        .contains(&(PartitionFault::NoLeader, *partition)) =>
            {
                panic!("partition {partition} has no leader")
            }
            Call::Unlock(partition) => drop(masters.locked.remove(partition)),
            Call::AddReplica { node, partition }
                if node.role == Role::DataNode && masters.locked.contains(partition) => {}
            Call::AddReplica { node, partition } => {
                self.give(&self.ledger.records[node].applied.clone(), *partition, 0)
            }
            Call::UseDisk { node, disk, .. } => {
                assert!(
                    !self.lacks_replicas(&self.ledger.records[node].applied.clone()),
                    "the masters refuse that"
                );
                self.servers.get_mut(node).unwrap().lost_disks.remove(disk);
            }
            Call::SetReadOnly { node, read_only } => {
                self.servers.get_mut(node).unwrap().read_only = *read_only
            }
            Call::AddPartitions { .. } if masters.adds_none => {}
            Call::AddPartitions { volume, count } => {
                (0..*count).for_each(|_| self.add_partition(volume))
            }
            Call::ReopenNode(node) => self.servers.get_mut(node).unwrap().closed_disks.clear(),
            Call::ReopenDisk { node, disk } => drop(
                self.servers
                    .get_mut(node)
                    .unwrap()
                    .closed_disks
                    .remove(disk),
            ),
            Call::Register { node, nodeset } => self.register(node, *nodeset),
            Call::MoveNode {
                node,
                zone,
                nodeset,
            } => masters.place(*node, zone, Some(*nodeset)),
            Call::SetCapacity {
                zone,
                nodeset,
                capacity,
            } => {
                assert!((3..=100).contains(capacity));
                masters
                    .zones
                    .get_mut(zone)
                    .unwrap()
                    .capacities
                    .insert(*nodeset, *capacity);
            }
            Call::EnableZone { zone, enabled } => {
                masters.zones.get_mut(zone).unwrap().enabled = *enabled
            }
            Call::SetMediaType(media) => masters.media_type = Some(*media),
        }
    }

    /// On the first three datanodes that are not read-only.
    fn add_partition(&mut self, volume: &ResourceName) {
        let id = self
            .servers
            .values()
            .filter_map(|server| server.listed.as_ref()?.last())
            .max()
            .unwrap()
            + 1;
        let open = self
            .recorded()
            .filter(|node| node.role() == Role::DataNode && !self.servers[&node.key].read_only);
        let nodes: Vec<_> = open.take(3).collect();
        assert_eq!(nodes.len(), 3, "too few nodes are writable");
        nodes.iter().for_each(|node| self.give(node, id, 0));
        self.masters.offered.get_mut(volume).unwrap().insert(id);
    }

    pub(super) fn lacks_replicas(&mut self, node: &Instance) -> bool {
        let machine = self.machine(node.key.ip);
        let held: BTreeSet<_> = node
            .partition_places()
            .flat_map(|path| machine.directory(path.as_str()).partitions.clone())
            .collect();
        self.servers[&node.key]
            .listed
            .as_ref()
            .is_some_and(|listed| !listed.is_subset(&held))
    }

    pub(super) fn make_batches(&mut self) {
        // These fake masters find the nodes through adm's records.
        if self.masters.drains.is_some() || self.ledger.records.is_empty() {
            return;
        }
        for (source, disk) in std::mem::take(&mut self.masters.batches) {
            let mut moving = self.servers[&source].listed.clone().unwrap_or_default();
            if let Some(disk) = &disk {
                moving = &moving & &self.machine(source.ip).directory(disk.as_str()).partitions;
            }
            moving
                .into_iter()
                .take(batch_size(source.role))
                .for_each(|id| self.move_replica(source, id));
            if self
                .servers
                .get_mut(&source)
                .unwrap()
                .listed
                .take_if(|left| disk.is_none() && left.is_empty())
                .is_some()
            {
                self.masters.unplace(source);
            }
        }
    }

    /// To the last node that lacks the partition, be that one leaving or not.
    fn move_replica(&mut self, source: InstanceKey, id: PartitionId) {
        let lacks = |node: &Instance| {
            self.servers[&node.key]
                .listed
                .as_ref()
                .is_some_and(|listed| !listed.contains(&id))
        };
        let target = self
            .recorded()
            .filter(|node| node.role() == source.role && lacks(node))
            .last()
            .expect("no taker");
        for path in self.ledger.records[&source]
            .applied
            .clone()
            .partition_places()
        {
            self.machine(source.ip)
                .directory(path.as_str())
                .partitions
                .remove(&id);
        }
        self.servers
            .get_mut(&source)
            .unwrap()
            .listed
            .as_mut()
            .unwrap()
            .remove(&id);
        self.give(&target, id, 0);
    }

    /// Puts a replica on the node's `nth` open disk.
    pub(super) fn give(&mut self, node: &Instance, id: PartitionId, nth: usize) {
        self.masters.highest_partition = self.masters.highest_partition.max(id);
        let server = self.servers.get_mut(&node.key).unwrap();
        server.listed.as_mut().unwrap().insert(id);
        let open = node.partition_places().filter(|path| {
            !server.closed_disks.contains(*path) && !server.lost_disks.contains(*path)
        });
        let path = open.cycle().nth(nth).unwrap().clone();
        self.machine(node.key.ip)
            .directory(path.as_str())
            .add_entry(&format!("partition_{id}"));
    }
}
