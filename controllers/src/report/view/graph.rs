//! The impact graph, with the current change on it.

use std::collections::BTreeMap;

use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;
use serde::Serialize;
use utoipa::ToSchema;

use crate::impact::{self, Impact};
use crate::kinds::EventKind;
use crate::model::role::{ResourceId, Role};
use crate::state::ledger::Ledger;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Graph {
    /// Each comes after all that lead to it.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// The cluster's roles, in the order in which they restart outside an upgrade.
    pub order: Vec<Role>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = GraphNode)]
pub struct Node {
    #[serde(flatten)]
    pub id: ResourceId,
    /// The length of the longest path that leads to it.
    pub depth: usize,
    /// Its own, in the current change.
    pub events: Vec<EventKind>,
    /// The current change has it look again.
    pub reached: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = GraphEdge)]
pub struct Edge {
    /// Places among the nodes.
    pub from: usize,
    pub to: usize,
    /// The events that it passes on.
    pub on: &'static [EventKind],
    /// Those among them that the current change has.
    pub carries: Vec<EventKind>,
}

impl Graph {
    /// The current change is the difference between the revision in force and what was applied.
    pub fn of(ledger: &Ledger) -> Self {
        let Some(wanted) = ledger.blueprint() else {
            return Self::default();
        };
        let (impact, links) = (Impact::of(wanted, ledger), impact::links(wanted, ledger));
        let mut dag: DiGraphMap<_, ()> = links.iter().map(|(from, _, to)| (from, to)).collect();
        for id in impact.events.iter().map(|event| &event.resource) {
            dag.add_node(id);
        }
        let mut depths: BTreeMap<&ResourceId, usize> = BTreeMap::new();
        // Edges lead only from one kind to a later one, so there is no cycle.
        for id in toposort(&dag, None).unwrap_or_default() {
            let before = dag
                .neighbors_directed(id, petgraph::Incoming)
                .filter_map(|earlier| depths.get(earlier));
            depths.insert(id, before.max().map_or(0, |depth| depth + 1));
        }
        let node = |(id, depth): (&ResourceId, usize)| Node {
            id: id.clone(),
            depth,
            events: impact
                .events
                .iter()
                .filter(|event| event.resource == *id)
                .map(|event| event.kind)
                .collect(),
            reached: impact.reached.contains_key(id),
        };
        let mut nodes: Vec<_> = depths.into_iter().map(node).collect();
        nodes.sort_by_key(|node| node.depth);
        let places: BTreeMap<_, _> = nodes
            .iter()
            .enumerate()
            .map(|(place, node)| (&node.id, (place, node)))
            .collect();
        let edge = |(from, on, to): &(ResourceId, &'static [EventKind], ResourceId)| {
            let ((from, source), (to, _)) = (*places.get(from)?, *places.get(to)?);
            Some(Edge {
                from,
                to,
                on,
                carries: source
                    .events
                    .iter()
                    .copied()
                    .filter(|it| on.contains(it))
                    .collect(),
            })
        };
        let mut edges: Vec<_> = links.iter().filter_map(edge).collect();
        edges.sort_by_key(|edge| (edge.from, edge.to));
        let order = impact
            .order
            .into_iter()
            .filter(|role| nodes.iter().any(|node| node.id.kind == role.kind()));
        Self {
            order: order.collect(),
            nodes,
            edges,
        }
    }
}
