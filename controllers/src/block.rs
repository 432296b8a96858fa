//! Why an instance is not ready, or a step is not taken.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The fixed word that conditions, events and plans carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Ready,
    NoManifests,
    InvalidManifests,
    /// Evidence is missing or too old, and is being fetched.
    Checking,
    InProgress,
    HostUnreachable,
    FetchingImage,
    StepFailed,
    NotRunning,
    CrashLoop,
    Starting,
    NoMasters,
    NotRegistered,
    Inactive,
    NotWritable,
    CatchingUp,
    AwaitingTurn,
    PeerDown,
    PartitionsUnwell,
    DowntimeNotAllowed,
    Reforming,
    NoProof,
    RemovalHeld,
    MembershipHeld,
    FixedChangeHeld,
    DirectoryLost,
    NotOurs,
    UnknownToMasters,
    Degraded,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub reason: Reason,
    pub message: String,
    /// What a person must do. Without one, the block may pass by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl Block {
    pub fn wait(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), remedy: None }
    }

    pub fn hold(reason: Reason, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..Self::wait(reason, message) }
    }

    pub fn checking(what: impl fmt::Display) -> Self {
        Self::wait(Reason::Checking, format!("checking {what}"))
    }

    pub fn is_hold(&self) -> bool {
        self.remedy.is_some()
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "; to go on, {remedy}"))
    }
}
