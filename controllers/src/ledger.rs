//! What the operator remembers. Every field here is stored, and must open in every later release.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::approval::Consent;
use crate::blueprint::{Blueprint, Formation};
use crate::diagnostic::Diagnostic;
use crate::drain::Drain;
use crate::git::{Commits, Origin};
use crate::host::Host;
use crate::image::Pin;
use crate::instance::Instance;
use crate::kinds::Applied;
use crate::manifest::Files;
use crate::mark;
use crate::membership::Membership;
use crate::names::{
    ClusterUuid, Digest, HostPath, ImageRef, InstanceId, InstanceKey, NodeId, PartitionId, ResourceName, RunId,
};
use crate::operation::Operation;
use crate::queues::{self, Queues};
use crate::recovery::Recovery;
use crate::rescue::backup::Backup;
use crate::rescue::loss::Tombstone;
use crate::rescue::restore::Aftermath;
use crate::role::Role;
use crate::roster::{Grace, Roster};
use crate::storage::Provided;
use crate::time::Timestamp;
use crate::waiting::Waiting;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub cluster: Cluster,
    /// The last good one.
    pub revision: Option<Arc<Revision>>,
    /// A newer one, until it is approved.
    pub waiting: Option<Arc<Waiting>>,
    /// Written before anything of an instance is put on a host, and forgotten only once it is gone.
    #[serde(with = "as_list")]
    pub records: BTreeMap<InstanceKey, Record>,
    /// Oldest first.
    pub operations: Vec<Operation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub uuid: ClusterUuid,
    pub phase: Phase,
    /// Committed when the first instance is created.
    pub formation: Option<Formation>,
    pub pins: BTreeMap<ImageRef, Pin>,
    pub instances_made: u64,
    /// When this state admitted its first revision. Of two states, the younger has the last word.
    pub state_born: Timestamp,
    /// Tells this state from others. It is the cluster's UUID, unless that was recovered from the hosts.
    pub state_id: ClusterUuid,
    pub commits: Commits,
    pub membership: Membership,
    pub approved: BTreeSet<Consent>,
    /// The media type that the masters gave to all that predates CubeFS 3.5.
    pub legacy_media: Option<u64>,
    pub leftovers: Vec<Leftover>,
    pub recovery: Recovery,
    /// The policy's node lists, as last loaded.
    pub roster: Roster,
    pub graces: BTreeMap<Ipv4Addr, Grace>,
    /// The policy's queues, as last loaded.
    pub queues: Queues,
    pub turns: queues::Memory,
    pub provided: Provided,
    pub tombstones: BTreeMap<Ipv4Addr, Tombstone>,
    /// Lost replicas. Each is stored before it is struck off, since the masters then no longer say where it belongs.
    pub struck_off: BTreeSet<(InstanceKey, PartitionId)>,
    pub last_backup: Option<Backup>,
    pub aftermath: Aftermath,
}

/// The files of a removed instance or disk, which stay until they are purged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftover {
    pub id: InstanceId,
    pub instance: Arc<Instance>,
    /// Its marked directories, none inside another.
    pub paths: BTreeSet<HostPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// No volume has been seen, so the cluster may be formed afresh.
    Bootstrapping,
    /// Bootstrapping, and stopping everything to prove again, at rest, that there is no data.
    Stopping,
    /// Bootstrapping, and moving the old directories aside.
    Clearing,
    /// It has held data. This phase is never left.
    Live,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u64,
    pub admitted: Timestamp,
    /// Over the files, and what they remove. `adm approve` names it.
    pub plan_id: String,
    pub files: Files,
    /// The commit that brought it.
    pub origin: Option<Origin>,
    pub blueprint: Blueprint,
    /// Warnings; and errors, if what was learnt later (an image's real version) made it invalid.
    pub diagnostics: Vec<Diagnostic>,
}

/// An instance that exists on a host, or is about to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: InstanceId,
    /// What it was last told to be, and what repairs restore.
    pub applied: Arc<Instance>,
    /// Its marked places, and a master's store file: if one goes missing it is lost, not new.
    pub initialised: BTreeSet<HostPath>,
    pub node_id: Option<NodeId>,
    /// The hash with which it was last Ready.
    pub ready_as: Option<Digest>,
    /// The last run that the masters were seen to hear from.
    pub heard_run: Option<RunId>,
    /// The last run that was seen to catch up with its raft leaders.
    pub caught_up_run: Option<RunId>,
    /// Its places that hold partitions, as last seen.
    pub holding: BTreeSet<HostPath>,
    /// What it was when last Ready, until a change has passed its gate.
    pub fallback: Option<Arc<Instance>>,
    pub drain: Option<Drain>,
    /// The partitions that a person has agreed to put at risk by its next stop.
    pub waived: Option<BTreeSet<PartitionId>>,
    /// Its disks that have been seen on a file system other than the root.
    pub mounted: BTreeSet<HostPath>,
    /// By `adm stop`.
    pub stopped: bool,
    /// Whether adm may have had it set read-only.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub steered: bool,
    /// The volumes that would refuse writes during a stop that is due.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub outage: BTreeSet<ResourceName>,
}

impl Record {
    pub fn new(id: InstanceId, applied: Arc<Instance>) -> Self {
        Self {
            id,
            applied,
            initialised: BTreeSet::new(),
            node_id: None,
            ready_as: None,
            heard_run: None,
            caught_up_run: None,
            holding: BTreeSet::new(),
            fallback: None,
            drain: None,
            waived: None,
            mounted: BTreeSet::new(),
            stopped: false,
            steered: false,
            outage: BTreeSet::new(),
        }
    }

    /// Until it is seen, it counts as having served and as holding data.
    pub(crate) fn recovered(id: InstanceId, applied: Arc<Instance>) -> Self {
        let (ready_as, holding) = (Some(applied.hash.clone()), applied.partition_places().cloned().collect());
        Self { ready_as, holding, ..Self::new(id, applied) }
    }

    pub fn has_been_ready(&self) -> bool {
        self.ready_as.as_ref() == Some(&self.applied.hash)
    }
}

impl Ledger {
    pub fn new(uuid: ClusterUuid) -> Self {
        let cluster = Cluster {
            state_id: uuid.clone(),
            uuid,
            phase: Phase::Bootstrapping,
            formation: None,
            pins: BTreeMap::new(),
            instances_made: 0,
            state_born: Timestamp::default(),
            commits: Commits::default(),
            membership: Membership::default(),
            approved: BTreeSet::new(),
            legacy_media: None,
            leftovers: Vec::new(),
            recovery: Recovery::default(),
            roster: Roster::default(),
            graces: BTreeMap::new(),
            queues: Queues::default(),
            turns: queues::Memory::default(),
            provided: Provided::default(),
            tombstones: BTreeMap::new(),
            struck_off: BTreeSet::new(),
            last_backup: None,
            aftermath: Aftermath::default(),
        };
        Self { cluster, revision: None, waiting: None, records: BTreeMap::new(), operations: Vec::new() }
    }

    pub fn blueprint(&self) -> Option<&Blueprint> {
        self.revision.as_ref().map(|revision| &revision.blueprint)
    }

    /// 0 before the first.
    pub fn revision_number(&self) -> u64 {
        self.revision.as_ref().map_or(0, |revision| revision.number)
    }

    pub fn wanted(&self, key: InstanceKey) -> Option<&Arc<Instance>> {
        self.blueprint()?.instance(key)
    }

    /// The masters of a cluster that holds data.
    pub fn committed(&self) -> Option<&Formation> {
        self.cluster.formation.as_ref().filter(|_| self.cluster.phase == Phase::Live)
    }

    /// `HOST/NAME` of an instance that exists, else its role and address.
    pub fn label(&self, key: InstanceKey) -> String {
        self.records.get(&key).map_or(key.to_string(), |record| record.applied.label())
    }

    pub fn records_of(&self, role: Role) -> impl Iterator<Item = &Record> + Clone {
        self.records.values().filter(move |record| record.applied.role() == role)
    }

    pub fn records_on(&self, ip: Ipv4Addr) -> impl Iterator<Item = &Record> + use<'_> {
        let on_host = move |role| InstanceKey { role, ip, listen: 0 }..=InstanceKey { role, ip, listen: u16::MAX };
        Role::ALL.into_iter().flat_map(move |role| self.records.range(on_host(role))).map(|(_, record)| record)
    }

    /// An instance that uses a directory below `path`, which must then not be erased.
    pub fn user_inside(&self, ip: Ipv4Addr, path: &HostPath) -> Option<&Arc<Instance>> {
        self.records_on(ip)
            .map(|record| &record.applied)
            .find(|it| it.mounts.iter().any(|used| used != path && path.contains(used)))
    }

    /// What a loan stops. A mount is left to the programs that use it, and to whoever shuts them down.
    pub fn servers_on(&self, ip: Ipv4Addr) -> impl Iterator<Item = &Record> + use<'_> {
        self.records_on(ip).filter(|record| record.applied.mount.is_none())
    }

    /// Those that have instances, and then those of the manifests; a host may come more than once.
    pub fn known_hosts(&self) -> impl Iterator<Item = &Host> {
        let listed = self.blueprint().into_iter().flat_map(|blueprint| blueprint.hosts.values());
        self.records.values().map(|record| &record.applied.host).chain(listed)
    }

    pub fn host(&self, ip: Ipv4Addr) -> Option<&Host> {
        let listed = self.blueprint().and_then(|blueprint| blueprint.hosts.get(&ip));
        listed
            .or_else(|| Some(&self.records_on(ip).next()?.applied.host))
            .or_else(|| Some(&self.cluster.tombstones.get(&ip)?.host))
    }

    pub fn applied(&self) -> Applied<'_> {
        self.records.iter().map(|(key, record)| (*key, &*record.applied)).collect()
    }

    /// Every instance that is wanted or applied; one that is both comes twice.
    pub fn instances(&self) -> impl Iterator<Item = &Arc<Instance>> {
        let wanted = self.blueprint().into_iter().flat_map(|blueprint| &blueprint.instances);
        wanted.chain(self.records.values().map(|record| &record.applied))
    }

    pub fn mark_header(&self, record: &Record) -> String {
        mark::header(&self.cluster.uuid, &record.id, &record.applied)
    }
}

/// JSON has only texts for keys, and a record names its own.
mod as_list {
    use super::{BTreeMap, Deserialize, InstanceKey, Record};

    type Records = BTreeMap<InstanceKey, Record>;

    pub fn serialize<S: serde::Serializer>(records: &Records, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(records.values())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Records, D::Error> {
        Ok(Vec::<Record>::deserialize(deserializer)?.into_iter().map(|record| (record.applied.key, record)).collect())
    }
}
