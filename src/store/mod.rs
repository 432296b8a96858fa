//! The operator's state: versioned records with compare-and-swap.

mod directory;
mod election;
mod journal;
mod sqlite;

use std::path::PathBuf;

use async_trait::async_trait;

pub use directory::{StateDirectory, WriterLock};
pub use election::{Candidate, Election, Term};
pub use journal::{Journal, PastRevision, read_events, read_ledger, read_revisions, read_snapshot};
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
    #[error("{} has format {found}, and this adm reads up to {known}; use a newer adm", path.display())]
    TooNew { path: PathBuf, found: u32, known: u32 },
    #[error("an operator already holds the state in {}; stop it, or use `adm wait` to follow it", .0.display())]
    Held(PathBuf),
    #[error("the stored record `{key}` is damaged: {cause}")]
    Damaged { key: String, cause: serde_json::Error },
    #[error("cannot use the state in {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
}

impl Error {
    fn unusable(path: &std::path::Path, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Unusable { path: path.into(), cause: cause.into() }
    }
}
