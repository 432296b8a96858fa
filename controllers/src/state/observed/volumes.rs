//! What the masters tell clients of each volume, and since when they have been telling it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{News, Seen};
use crate::model::names::{InstanceKey, PartitionId, ResourceName};
use crate::model::time::Timestamp;

/// After this long without an answer, what clients were told meanwhile is unknown.
const LONGEST_GAP: Duration = Duration::from_secs(90);

/// One volume, as a client fetches it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientView {
    /// It is full or forbidden.
    pub read_only: bool,
    pub data: BTreeMap<PartitionId, DataPartition>,
    /// The members of each meta partition.
    pub meta: BTreeMap<PartitionId, Vec<InstanceKey>>,
    /// The nodes that lead a partition of either kind.
    pub leaders: BTreeSet<InstanceKey>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DataPartition {
    pub holders: Vec<InstanceKey>,
    /// How many it should have.
    pub replicas: usize,
    pub writable: bool,
}

pub type ClientViews = BTreeMap<ResourceName, ClientView>;

#[derive(Clone, Debug, Default)]
pub struct VolumeWatch {
    /// Of every volume, declared or not, from the last good answer.
    pub views: ClientViews,
    pub answered: Option<Timestamp>,
    /// Set while the last question has failed.
    pub failure: Option<Seen<String>>,
    /// The leading master at that answer.
    pub leader: Option<InstanceKey>,
    /// For each datanode, the volumes that take writes and have a partition on it.
    pub(crate) volumes_on: BTreeMap<InstanceKey, BTreeSet<ResourceName>>,
    /// Since when each data partition has been writable, or has not.
    since: BTreeMap<PartitionId, Timestamp>,
    /// When each node was last named as a leader, and since when that has been watched.
    led: BTreeMap<InstanceKey, Timestamp>,
    watched: Timestamp,
}

impl VolumeWatch {
    /// A new leader shows nothing as writable until the nodes have reported, so its term begins every count anew.
    pub fn note(
        &mut self,
        Seen { at, value }: Seen<Result<ClientViews, String>>,
        leader: Option<InstanceKey>,
    ) -> News {
        let views = match value {
            Ok(views) => views,
            Err(cause) => {
                let is_repeated = self.failure.as_ref().is_some_and(|it| it.value == cause);
                self.failure = Some(Seen { at, value: cause });
                return News::of(!is_repeated, false);
            }
        };
        let is_unbroken =
            self.leader == leader && self.answered.is_some_and(|last| at.gap(last) < LONGEST_GAP);
        let has_changed = !is_unbroken || self.failure.is_some() || views != self.views;
        if has_changed {
            self.index(&views, is_unbroken, at);
        }
        if !is_unbroken {
            self.watched = at;
        }
        let leaders = views.values().flat_map(|view| &view.leaders);
        self.led.extend(leaders.map(|node| (*node, at)));
        self.views = views;
        self.answered = Some(at);
        self.failure = None;
        self.leader = leader;
        News::of(has_changed, false)
    }

    fn index(&mut self, views: &ClientViews, is_unbroken: bool, at: Timestamp) {
        let mut since = BTreeMap::new();
        self.volumes_on.clear();
        for (name, view) in views {
            let earlier = if is_unbroken {
                self.views.get(name)
            } else {
                None
            };
            for (id, partition) in &view.data {
                let is_same = earlier.and_then(|earlier| earlier.data.get(id)) == Some(partition);
                match self.since.get(id) {
                    Some(first) if is_same => since.insert(*id, *first),
                    _ => since.insert(*id, at),
                };
                if !view.read_only {
                    for holder in &partition.holders {
                        self.volumes_on
                            .entry(*holder)
                            .or_default()
                            .insert(name.clone());
                    }
                }
            }
        }
        self.since = since;
    }

    /// The partitions of `node` may have been offered until `now`, between two looks that both found them closed.
    pub(crate) fn note_steered(&mut self, node: InstanceKey, now: Timestamp) {
        let partitions = self.views.values().flat_map(|view| &view.data);
        let closed = partitions.filter(|(_, it)| !it.writable && it.holders.contains(&node));
        self.since.extend(closed.map(|(id, _)| (*id, now)));
    }

    /// The last moment at which a client may have been told that `node` leads a partition.
    pub fn last_led(&self, node: InstanceKey) -> Timestamp {
        self.led
            .get(&node)
            .map_or(self.watched, |at| self.watched.max(*at))
    }

    pub fn since(&self, partition: PartitionId) -> Timestamp {
        self.since.get(&partition).copied().unwrap_or_default()
    }

    /// When the masters were last asked, whatever came of it.
    pub fn asked(&self) -> Option<Timestamp> {
        self.failure
            .as_ref()
            .map(|failure| failure.at)
            .or(self.answered)
    }
}
