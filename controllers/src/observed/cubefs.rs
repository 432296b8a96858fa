//! What CubeFS says of itself.

use std::collections::{BTreeMap, BTreeSet};

use crate::names::{ClusterName, InstanceKey, NodeId, PartitionId, RunId};
use crate::role::Role;

/// The masters' own raft group is treated as this partition.
pub const MASTER_GROUP: PartitionId = 0;

/// The leading master's view of the cluster.
#[derive(Clone, Debug)]
pub struct MastersView {
    /// The master that answered.
    pub via: InstanceKey,
    pub name: ClusterName,
    pub leader: Option<InstanceKey>,
    pub has_volumes: bool,
    /// Partitions that lack a leader or a replica, or are being repaired. Read only while a restart is due.
    pub unwell: Option<BTreeMap<Role, BTreeSet<PartitionId>>>,
}

/// One look at one server: first its own answer, then the masters' word on it.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The run that was known when the look began; `None` if the container was down.
    pub run: Option<RunId>,
    /// The partitions that it has loaded, each with its number of replicas.
    pub loaded: Result<BTreeMap<PartitionId, usize>, String>,
    /// `Ok(None)` if the masters do not know it, as they never know a gateway.
    pub standing: Result<Option<Standing>, String>,
    pub raft: BTreeMap<PartitionId, RaftProgress>,
}

#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub id: NodeId,
    pub active: bool,
    /// When the masters last heard from it, on their clock. The leader hears nothing from itself.
    pub heard: Option<String>,
    pub writable: bool,
    /// Bytes of disk or memory; 0 until the node has measured them.
    pub capacity: u64,
    /// The partitions that the masters expect on it.
    pub partitions: BTreeSet<PartitionId>,
    pub bad_disks: Vec<String>,
}

/// Of a replica that runs, has a leader, and is not taking a snapshot.
#[derive(Clone, Copy, Debug)]
pub struct RaftProgress {
    pub applied: u64,
    pub leader_commit: u64,
}

/// What the probes of one run add up to.
#[derive(Clone, Debug)]
pub struct Track {
    pub probe: Probe,
    /// The masters have heard from this run. `IsActive` alone may be left over from the last one.
    pub heard_from: bool,
    /// A replica lacks what its leader had committed a whole probe ago.
    pub falls_behind: bool,
    first_heard: Option<String>,
    /// For each partition, the leader's commit when first read: a busy one would outrun any later figure.
    targets: BTreeMap<PartitionId, u64>,
    reached: BTreeSet<PartitionId>,
}

impl Track {
    pub fn follow(earlier: Option<Self>, probe: Probe) -> Self {
        let mut track = match earlier.filter(|earlier| earlier.probe.run == probe.run) {
            Some(earlier) => {
                let lacks = |(id, now): (_, &RaftProgress)| {
                    earlier.probe.raft.get(id).is_some_and(|then| now.applied < then.leader_commit)
                };
                Self { falls_behind: probe.raft.iter().any(lacks), probe, ..earlier }
            }
            None => Self {
                probe,
                heard_from: false,
                falls_behind: false,
                first_heard: None,
                targets: BTreeMap::new(),
                reached: BTreeSet::new(),
            },
        };
        if let (Ok(_), Ok(Some(standing))) = (&track.probe.loaded, &track.probe.standing) {
            let advanced = standing
                .heard
                .as_ref()
                .is_none_or(|heard| track.first_heard.get_or_insert_with(|| heard.clone()) != heard);
            track.heard_from |= standing.active && advanced;
        }
        for (partition, progress) in &track.probe.raft {
            if progress.applied >= *track.targets.entry(*partition).or_insert(progress.leader_commit) {
                track.reached.insert(*partition);
            }
        }
        track
    }

    pub fn standing(&self) -> Option<&Standing> {
        self.probe.standing.as_ref().ok()?.as_ref()
    }

    fn expected(&self, loaded: bool) -> BTreeSet<PartitionId> {
        let expected = self.standing().into_iter().flat_map(|standing| &standing.partitions);
        let is_loaded =
            |partition: &PartitionId| self.probe.loaded.as_ref().is_ok_and(|all| all.contains_key(partition));
        expected.copied().filter(|partition| is_loaded(partition) == loaded).collect()
    }

    /// Expected by the masters, and not loaded.
    pub fn missing(&self) -> BTreeSet<PartitionId> {
        self.expected(false)
    }

    /// Loaded, and not yet seen to have caught up with their leaders.
    pub fn lagging(&self) -> BTreeSet<PartitionId> {
        &self.expected(true) - &self.reached
    }
}
