//! The operator's state: versioned records with compare-and-swap.

mod choice;
mod copy;
mod directory;
mod election;
mod etcd;
mod journal;
mod location;
mod seal;
mod snapshot;
mod sqlite;

use std::path::PathBuf;

use adm_controllers::tools::relocation::{Objection, Place};
use async_trait::async_trait;

pub use copy::copy;
pub use directory::{StateDirectory, WriterLock};
pub use election::{Candidate, Election, Term};
pub use journal::{
    Journal, PastRevision, StatusUpdate, random_uuid, read_events, read_ledger, read_operation,
    read_revisions, read_snapshot,
};
pub use location::{BadLocation, EtcdLocation, Location};
pub use snapshot::Snapshot;
pub use sqlite::Sqlite;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    pub version: i64,
    pub value: String,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub key: String,
    /// The version that the record must have; `None` if it must not exist.
    pub expect: Option<i64>,
    /// `None` deletes it.
    pub value: Option<String>,
}

#[async_trait]
pub trait Store: Send + Sync {
    /// The records whose key begins with `prefix`, in order of key, as of one moment.
    async fn list(&self, prefix: &str) -> Result<Vec<Entry>, Error>;

    /// Makes all of `writes` durable or none, and gives the version that they now have.
    async fn commit(&self, writes: Vec<Write>) -> Result<i64, Error>;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another writer changed the record `{0}`")]
    Conflict(String),
    #[error("{place} has format {found}, and this adm reads up to {known}; use a newer adm")]
    TooNew {
        place: String,
        found: u32,
        known: u32,
    },
    #[error("an operator already holds the state in {}; stop it, or use `adm wait` to follow it", .0.display())]
    Held(PathBuf),
    #[error("the stored record `{key}` is damaged: {cause}")]
    Damaged {
        key: String,
        cause: serde_json::Error,
    },
    #[error("cannot use the state in {}: {cause}", path.display())]
    Unusable {
        path: PathBuf,
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A commit that ends in this may have been made, but not after the next term began.
    #[error("this process no longer leads, so it may not write the state")]
    Deposed,
    #[error("{} leads the operators that share {place}; stop them all, or run this command there", leader.name)]
    Led { place: Place, leader: Candidate },
    /// It may pass by itself.
    #[error("{place} does not answer: {cause}")]
    Away { place: Place, cause: String },
    /// It takes a person to put it right.
    #[error("cannot use {place}: {cause}")]
    Refused { place: Place, cause: String },
    #[error(transparent)]
    Relocation(Box<Objection>),
}

impl From<Objection> for Error {
    fn from(objection: Objection) -> Self {
        Self::Relocation(objection.into())
    }
}

impl Error {
    fn unusable(
        path: &std::path::Path,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self::Unusable {
            path: path.into(),
            cause: cause.into(),
        }
    }
}
