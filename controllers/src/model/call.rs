//! Every change that adm asks of CubeFS's masters.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::formation::MemberChange;
use crate::model::instance::Instance;
use crate::model::names::{HostPath, InstanceKey, NodesetId, PartitionId, ResourceName};

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// The master that is called campaigns.
    TakeLead,
    /// Has one replica of a partition campaign.
    LeadPartition {
        partition: PartitionId,
        heir: InstanceKey,
    },
    ChangeMembers(MemberChange),
    /// Moves one batch of `partitions`, which are on a node or one of its disks. The masters drop a node that this empties.
    Drain {
        node: InstanceKey,
        disk: Option<HostPath>,
        partitions: BTreeSet<PartitionId>,
    },
    /// Strikes a replica that is lost off its partition.
    DropReplica {
        node: InstanceKey,
        partition: PartitionId,
        /// The other replica has no majority, and all that was committed. It is told, and not asked.
        is_of_pair: bool,
    },
    AddReplica {
        node: InstanceKey,
        partition: PartitionId,
    },
    /// Ends the lock that a failed `AddReplica` leaves on a data partition, and with it any move of that partition.
    Unlock(PartitionId),
    /// Has a datanode use a disk that it counts as lost, or else as bad.
    UseDisk {
        node: InstanceKey,
        disk: HostPath,
        is_lost: bool,
    },
    /// The masters offer no partition of a read-only datanode to clients, and give it no new one.
    SetReadOnly {
        node: InstanceKey,
        read_only: bool,
    },
    AddPartitions {
        volume: ResourceName,
        count: usize,
    },
    /// Lets a node that is no longer being drained take partitions again.
    ReopenNode(InstanceKey),
    ReopenDisk {
        node: InstanceKey,
        disk: HostPath,
    },
    /// Makes a node known before it starts. Without a nodeset the masters choose, and make one if all are full.
    Register {
        node: Arc<Instance>,
        nodeset: Option<NodesetId>,
    },
    MoveNode {
        node: InstanceKey,
        zone: ResourceName,
        nodeset: NodesetId,
    },
    SetCapacity {
        zone: ResourceName,
        nodeset: NodesetId,
        capacity: usize,
    },
    EnableZone {
        zone: ResourceName,
        enabled: bool,
    },
    /// Labels all that predates CubeFS 3.5. It cannot be undone.
    SetMediaType(u64),
}
