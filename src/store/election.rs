//! Which of the operators that share a store may write to it, and act.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Store};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Operator)]
pub struct Candidate {
    /// Its machine and state directory.
    pub name: String,
    /// Where it serves the user API over TCP.
    pub url: Option<String>,
    /// Cloned machines may have the same name.
    process: String,
}

impl Candidate {
    pub fn new(name: String, url: Option<String>) -> Self {
        Self {
            name,
            url,
            process: uuid::Uuid::new_v4().to_string(),
        }
    }
}

/// One candidate's part in the election.
#[async_trait]
pub trait Election: Send + Sync {
    /// Returns once this candidate leads, however long the store is away. Safe to cancel.
    async fn campaign(&self) -> Arc<dyn Term>;

    async fn leader(&self) -> Result<Option<Candidate>, Error>;

    /// Asks the leader to yield, and the other candidates to let this one win. The request soon lapses.
    async fn ask_for_handover(&self) -> Result<(), Error>;

    /// Why `campaign` cannot take part at present. Waiting for a leader to go is no hindrance.
    fn hindrance(&self) -> Option<Arc<Error>>;
}

/// A time as the one writer. Once it is over, the store refuses its commits.
#[async_trait]
pub trait Term: Store {
    /// The same for all operators that share the store; `None` if it cannot be shared.
    fn shared_name(&self) -> Option<String>;

    /// Reads only a clock. It is false, for good, well before any other candidate can win.
    fn is_held(&self) -> bool;

    /// Returns once `is_held` is false.
    async fn lost(&self);

    /// Returns once another candidate has asked for a handover.
    async fn asked_to_yield(&self);

    /// Ends the term, so that the next need not wait for it to expire.
    async fn resign(&self);

    /// Removes all that is kept outside the state directory. Nothing can be committed afterwards.
    async fn erase(&self) -> Result<(), Error>;
}
