//! CubeFS's HTTP APIs, each reached through the host that the server runs on.

mod client;
mod replies;

use std::collections::{BTreeMap, BTreeSet};

use adm_controllers::instance::Instance;
use adm_controllers::names::{InstanceKey, MasterId, NodeId, PartitionId};
use adm_controllers::observed::{MastersView, RaftProgress, Standing};
use async_trait::async_trait;

pub use client::Client;

/// Every question that adm asks of CubeFS. Each has a deadline, and none changes anything.
#[async_trait]
pub trait CubeFs: Send + Sync {
    /// The leader's view, through `master`. `diagnose` also asks which partitions are unwell.
    async fn cluster(&self, master: &Instance, diagnose: bool) -> Result<MastersView, Error>;

    /// Succeeds once the server itself answers, with its partitions and the number of replicas of each.
    async fn loaded(&self, server: &Instance) -> Result<BTreeMap<PartitionId, usize>, Error>;

    /// The masters' record of a node, or `None` if they do not know it.
    async fn node(&self, master: &Instance, node: InstanceKey) -> Result<Option<Standing>, Error>;

    /// The leader's view of one master, or `None` if it is no member.
    async fn member(&self, master: &Instance, id: MasterId) -> Result<Option<(Standing, Option<RaftProgress>)>, Error>;

    /// A node's replica of a partition, or `None` if it is stopped, has no leader or is taking a snapshot.
    async fn replica(&self, node: &Instance, partition: PartitionId) -> Result<Option<Replica>, Error>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replica {
    pub leader: NodeId,
    pub commit: u64,
    pub applied: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
    #[error("no answer in time")]
    TimedOut,
    #[error("HTTP {status}: {body}")]
    Http { status: u16, body: String },
    #[error("code {code}: {message}")]
    Refused { code: i64, message: String },
    #[error("an answer that adm cannot read: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("{0}")]
    Impostor(String),
}

type Partitions = BTreeSet<PartitionId>;
