//! `/metaNode/decommission`, which blocks and moves one batch.

use serde_json::Value;

use super::moves;
use crate::http::Request;
use crate::master::failure::Failure;
use crate::master::view::View;
use crate::master::{Master, params};
use crate::protocol::NodeKind::Meta;

const DEFAULT_BATCH: usize = 3;

/// Succeeds even if partitions remain. The call that leaves none deletes the node's record.
pub fn decommission(master: &Master, view: &View, request: &Request) -> Result<Value, Failure> {
    let addr: String = params::required(request, "addr")?;
    let count = params::optional(request, "count")?.unwrap_or(0);
    let batch = if count == 0 { DEFAULT_BATCH } else { count };
    let outcomes = master.raft.change(|cluster| {
        cluster.node_mut(Meta, &addr)?;
        let ids: Vec<_> = cluster
            .partitions_on(Meta, &addr)
            .take(batch)
            .map(|partition| partition.id)
            .collect();
        let begin = |id| {
            moves::plan(&view.over(cluster), Meta, id, &addr).inspect(|step| step.begin(cluster))
        };
        let outcomes: Vec<_> = ids.into_iter().map(begin).collect();
        if cluster.partitions_on(Meta, &addr).next().is_none() {
            cluster.remove_node(Meta, &addr);
        }
        Ok(outcomes)
    })?;
    // A partition that cannot move fails the call, but does not hold back the others.
    let place =
        |outcome: Result<moves::Move, String>| outcome.map_err(Failure::internal)?.place(master);
    let placed: Vec<_> = outcomes.into_iter().map(place).collect();
    placed.into_iter().collect::<Result<(), _>>()?;
    Ok(
        format!("decommissionMetaNode metaNode [{addr}] limit {count} has offline successfully")
            .into(),
    )
}
