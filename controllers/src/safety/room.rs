//! Whether the nodes that stay can take what a drain moves. CubeFS finds out only after it has begun.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::replicas::Replicas;
use crate::model::block::{Block, Reason};
use crate::model::instance::Instance;
use crate::model::names::{InstanceKey, PartitionId, list};
use crate::model::role::Role;
use crate::state::world::World;

/// The partitions that must leave one node.
pub struct Demand<'a> {
    pub node: &'a Instance,
    /// The node itself goes, not just disks.
    pub whole: bool,
    pub partitions: BTreeSet<PartitionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Moves {
    pub partitions: usize,
    /// Of disk or, for a metanode, of memory.
    pub bytes: u64,
    /// On the nodes that can take them, after all of the plan's drains. Below zero, that much is lacking.
    /// `None` while a node has not reported its room.
    pub room_left: Option<i64>,
}

pub struct Room<'a> {
    world: World<'a>,
    replicas: &'a Replicas<'a>,
    demand: &'a Demand<'a>,
    /// With those of the same role and media.
    demands: Vec<&'a Demand<'a>>,
    takers: Vec<InstanceKey>,
}

impl<'a> Room<'a> {
    pub fn of(
        world: &World<'a>,
        replicas: &'a Replicas<'a>,
        demand: &'a Demand<'a>,
        all: &'a [Demand<'a>],
    ) -> Self {
        let is_alike = |node: &Instance| {
            (node.role(), node.media_type()) == (demand.node.role(), demand.node.media_type())
        };
        let demands: Vec<_> = all.iter().filter(|other| is_alike(other.node)).collect();
        let stays = |node: &Instance| {
            !demands
                .iter()
                .any(|other| other.whole && other.node.key == node.key)
        };
        let zones = world.ledger.blueprint().map(|wanted| &wanted.zones);
        let is_open = |node: &Instance| {
            zones
                .and_then(|zones| zones.get(&node.host.zone))
                .is_none_or(|it| it.enabled)
        };
        let nodes = world.ledger.records.values().map(|record| &*record.applied);
        let takers = nodes
            .filter(|node| is_alike(node) && stays(node) && is_open(node))
            .map(|node| node.key)
            .collect();
        Self {
            world: *world,
            replicas,
            demand,
            demands,
            takers,
        }
    }

    /// A node takes no second replica of a partition.
    fn takers_of(&self, partition: PartitionId) -> impl Iterator<Item = InstanceKey> {
        self.takers
            .iter()
            .copied()
            .filter(move |taker| !self.replicas.holders(partition).contains(taker))
    }

    fn bytes(&self, demand: &Demand<'_>) -> u64 {
        if demand.node.role() == Role::MetaNode && !demand.partitions.is_empty() {
            return self
                .world
                .standing(demand.node.key)
                .map_or(0, |standing| standing.used);
        }
        // A dead node reports nothing, but the other replicas do.
        let size = |id: &PartitionId| {
            let reports = self
                .replicas
                .holders(*id)
                .iter()
                .filter_map(|key| self.world.standing(*key)?.reports.get(id));
            reports.map(|report| report.bytes).max()
        };
        demand.partitions.iter().filter_map(size).sum()
    }

    /// The bytes that all drains move, and the room for them.
    fn totals(&self) -> (u64, u64) {
        let moving = || self.demands.iter().flat_map(|demand| &demand.partitions);
        let useful = self
            .takers
            .iter()
            .filter(|taker| moving().any(|id| !self.replicas.holders(*id).contains(taker)));
        let room = useful
            .filter_map(|taker| self.world.standing(*taker))
            .map(|standing| standing.room);
        (
            self.demands.iter().map(|demand| self.bytes(demand)).sum(),
            room.sum(),
        )
    }

    pub fn moves(&self) -> Moves {
        let (bytes, room) = self.totals();
        let room_left = room
            .checked_signed_diff(bytes)
            .filter(|left| *left >= 0 || self.unmeasured().is_empty());
        Moves {
            partitions: self.demand.partitions.len(),
            bytes: self.bytes(self.demand),
            room_left,
        }
    }

    fn shortage(&self) -> Option<String> {
        let (role, staying) = (self.demand.node.role(), self.takers.len());
        for id in self.demand.partitions.iter().copied() {
            let leaving = self
                .demands
                .iter()
                .filter(|other| other.whole && other.partitions.contains(&id))
                .count()
                .max(1);
            let free = self.takers_of(id).count();
            if free < leaving {
                return Some(format!(
                    "partition {id} must move {leaving} of its {} replicas, each to a {role} that has none: \
                     {staying} stay - {} that have one = {free} < {leaving}",
                    self.replicas.count(id),
                    staying - free
                ));
            }
        }
        let (bytes, room) = self.totals();
        (bytes > room && !self.demand.partitions.is_empty()).then(|| {
            let [bytes, room, lack] = [bytes, room, bytes - room].map(ByteSize);
            format!("the {role}s that stay lack {lack}: {bytes} to move > {room} of room")
        })
    }

    /// The wanted nodes that may yet bring room.
    fn unmeasured(&self) -> Vec<String> {
        let wanted = self
            .world
            .ledger
            .blueprint()
            .into_iter()
            .flat_map(|wanted| &wanted.instances);
        let is_unmeasured = |key| self.world.is_unmeasured(key);
        let nodes =
            wanted.filter(|node| node.role() == self.demand.node.role() && is_unmeasured(node.key));
        nodes.map(|node| node.label()).collect()
    }

    pub fn require_enough(&self) -> Result<(), Block> {
        let Some(message) = self.shortage() else {
            return Ok(());
        };
        let (role, unmeasured) = (self.demand.node.role(), self.unmeasured());
        let remedy = format!(
            "add a host or a `replica` to the {} manifest, or put the manifests back",
            role.kind()
        );
        Err(if unmeasured.is_empty() {
            Block::hold(Reason::NoRoom, message, remedy)
        } else {
            let names = list(unmeasured);
            Block::wait(
                Reason::Starting,
                format!("waiting for {names} to report room, as so far {message}"),
            )
        })
    }

    /// Every partition has somewhere to go just now.
    pub fn require_takers_up(&self) -> Result<(), Block> {
        let is_writable = |key| {
            self.world
                .standing(key)
                .is_some_and(|standing| standing.writable)
        };
        let is_fit = |key: InstanceKey| self.replicas.trouble(key).is_none() && is_writable(key);
        let Some(id) = self
            .demand
            .partitions
            .iter()
            .copied()
            .find(|id| !self.takers_of(*id).any(is_fit))
        else {
            return Ok(());
        };
        Err(
            match self
                .takers_of(id)
                .find(|taker| self.replicas.trouble(*taker).is_some())
            {
                Some(taker) => self.replicas.wait_for(taker),
                None => Block::wait(
                    Reason::NoRoom,
                    format!("no node that could take partition {id} is writable"),
                )
                .with_hint("add a node, or free some room"),
            },
        )
    }
}
