//! The replicated state of a datanode's drains.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// With CubeFS's numbers.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Status {
    #[default]
    Initial = 0,
    Marked = 1,
    Paused = 2,
    Running = 4,
    Success = 5,
    Failed = 6,
    Cancelled = 7,
}

impl Status {
    pub fn message(self) -> &'static str {
        match self {
            Self::Initial => "Initial",
            Self::Marked => "Marked",
            Self::Paused => "Paused",
            Self::Running => "Running",
            Self::Success => "Success",
            Self::Failed => "Failed",
            Self::Cancelled => "DecommissionCancel",
        }
    }

    pub fn is_working(self) -> bool {
        matches!(self, Self::Marked | Self::Running)
    }

    pub fn is_under_way(self) -> bool {
        self.is_working() || self == Self::Paused
    }

    pub fn can_be_cancelled(self) -> bool {
        !matches!(self, Self::Success | Self::Failed)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeDrain {
    /// Of the whole node's drain. It trails [`Self::reported_status`], and decides whether a new call is taken.
    pub status: Status,
    /// The `count` of the last call; 0 means all.
    pub limit: usize,
    /// The size of the last batch that began.
    pub total: usize,
    /// The disks whose drains make up the node's. Empty while it is only marked.
    pub parts: BTreeSet<String>,
    pub to_be_offline: bool,
    /// Also the drains that were asked for one disk alone.
    pub disks: BTreeMap<String, DiskDrain>,
    /// These get no new partitions.
    pub disabled_disks: BTreeSet<String>,
    /// A drain has left these empty. Only a reset or a recommission enables them again.
    pub emptied_disks: BTreeSet<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DiskDrain {
    pub status: Status,
    /// How many partitions to move; 0 means all.
    pub limit: usize,
    /// Chosen when the drain begins to run, and kept through a pause.
    pub batch: BTreeSet<u64>,
    /// Why each partition could not move.
    pub failures: BTreeMap<u64, String>,
}

/// The first `limit` items, or all for a limit of 0.
pub fn limited<T>(items: impl IntoIterator<Item = T>, limit: usize) -> impl Iterator<Item = T> {
    items
        .into_iter()
        .take(if limit == 0 { usize::MAX } else { limit })
}

impl NodeDrain {
    pub fn status_of(&self, disk: &str) -> Status {
        self.disks
            .get(disk)
            .map_or(Status::Initial, |drain| drain.status)
    }

    /// Starts a disk's drain, or resumes a paused one with its old limit. False if it is at work already.
    pub fn mark_disk(&mut self, disk: &str, limit: usize) -> bool {
        let drain = self.disks.entry(disk.to_owned()).or_default();
        match drain.status {
            Status::Marked | Status::Running => return false,
            Status::Paused => drain.status = Status::Marked,
            _ => {
                *drain = DiskDrain {
                    status: Status::Marked,
                    limit,
                    ..DiskDrain::default()
                }
            }
        }
        true
    }

    pub fn enable_disk(&mut self, disk: &str) {
        if !self.emptied_disks.contains(disk) {
            self.disabled_disks.remove(disk);
        }
    }

    pub fn forget_disk(&mut self, disk: &str) {
        self.disks.remove(disk);
        self.emptied_disks.remove(disk);
        self.enable_disk(disk);
    }

    /// The status that an operator is told, which follows from the disks' once they all have ended.
    ///
    /// A drain paused while still marked has no parts, so it reads as a success, as in CubeFS.
    pub fn reported_status(&self) -> Status {
        let any_part =
            |test: fn(Status) -> bool| self.parts.iter().any(|disk| test(self.status_of(disk)));
        if matches!(self.status, Status::Initial | Status::Marked) {
            self.status
        } else if !self.parts.is_empty() && !any_part(|status| status != Status::Marked) {
            Status::Running
        } else if any_part(Status::is_under_way) {
            self.status
        } else if any_part(|status| status == Status::Cancelled) {
            Status::Cancelled
        } else if any_part(|status| status == Status::Failed) {
            Status::Failed
        } else {
            Status::Success
        }
    }
}
