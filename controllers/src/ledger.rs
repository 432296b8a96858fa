//! What the operator remembers. Every field here is stored, and must open in every later release.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::blueprint::{Blueprint, Formation};
use crate::diagnostic::Diagnostic;
use crate::image::Pin;
use crate::instance::Instance;
use crate::kinds::Applied;
use crate::manifest::Files;
use crate::mark;
use crate::names::{ClusterUuid, Digest, HostPath, ImageRef, InstanceId, InstanceKey, NodeId, RunId};
use crate::operation::Operation;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub struct Ledger {
    pub cluster: Cluster,
    /// The last good one.
    pub revision: Option<Arc<Revision>>,
    /// Written before anything of an instance is put on a host, and forgotten only once it is gone.
    pub records: BTreeMap<InstanceKey, Record>,
    /// Oldest first. Only the last can be running.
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
    pub files: Files,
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
}

impl Ledger {
    pub fn new(uuid: ClusterUuid) -> Self {
        let cluster =
            Cluster { uuid, phase: Phase::Bootstrapping, formation: None, pins: BTreeMap::new(), instances_made: 0 };
        Self { cluster, revision: None, records: BTreeMap::new(), operations: Vec::new() }
    }

    pub fn blueprint(&self) -> Option<&Blueprint> {
        self.revision.as_ref().map(|revision| &revision.blueprint)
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
