//! What the master tells about drains and repairs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::disk;
use super::state::{DiskDrain, Status};
use crate::http::Request;
use crate::master::cluster::Cluster;
use crate::master::failure::Failure;
use crate::master::params;
use crate::master::replies::null_if_empty;
use crate::protocol::NodeKind::{self, Data};

/// Counts only the current batch, so it reads `Success` and `100.00%` on a node that is not empty.
pub fn of_node(cluster: &Cluster, request: &Request) -> Result<Value, Failure> {
    let addr: String = params::required(request, "addr")?;
    let drain = &cluster
        .node(Data, &addr)
        .ok_or(Failure::no_node(Data))?
        .drain;
    let parts = drain
        .parts
        .iter()
        .filter_map(|disk| drain.disks.get_key_value(disk));
    let tallies: Vec<_> = parts
        .map(|(disk, part)| tally(cluster, &addr, disk, part))
        .collect();
    let status = drain.reported_status();
    let mut reply = summary(status, drain.total, &tallies);
    reply["Status"] = json!(status as u8);
    Ok(reply)
}

/// Unlike a node's progress, it has no `Status` number.
pub fn of_disk(cluster: &Cluster, request: &Request) -> Result<Value, Failure> {
    let (addr, disk) = disk::named(request)?;
    let node = cluster
        .node(Data, &addr)
        .ok_or(Failure::no_disk_drain(&addr, &disk))?;
    let Some(drain) = node.drain.disks.get(&disk) else {
        if !node.disks.contains(&disk) || node.drain.disabled_disks.contains(&disk) {
            return Err(Failure::no_disk_drain(&addr, &disk));
        }
        let mut reply = summary(Status::Initial, 0, &[]);
        (reply["Progress"], reply["IgnoreDps"], reply["ResidualDps"]) =
            (json!(""), Value::Null, Value::Null);
        return Ok(reply);
    };
    let tally = tally(cluster, &addr, &disk, drain);
    // The answer runs ahead of the stored status, which may still refuse the next call.
    let ended = drain.status == Status::Running && tally.remaining == 0;
    Ok(summary(
        if ended { Status::Success } else { drain.status },
        tally.total,
        &[tally],
    ))
}

/// How far one disk's drain has come.
struct Tally {
    total: usize,
    remaining: usize,
    /// From 0 to 1.
    done: f64,
    running: Vec<u64>,
    failed: Vec<Value>,
}

fn tally(cluster: &Cluster, addr: &str, disk: &str, drain: &DiskDrain) -> Tally {
    let left = cluster.left_on_disk(addr, disk);
    let (total, remaining) = match drain.status {
        // Until the batch is chosen the whole disk counts, whatever the limit.
        Status::Marked => (left.len(), left.len()),
        Status::Cancelled => (drain.batch.len(), 0),
        _ => (drain.batch.len(), drain.batch.intersection(&left).count()),
    };
    let done = match drain.status {
        Status::Success => 1.0,
        Status::Running | Status::Failed => (total - remaining) as f64 / total.max(1) as f64,
        _ => 0.0,
    };
    let moving = cluster
        .moves
        .iter()
        .filter(|step| step.leaves(addr, disk) && !step.is_paused(cluster));
    let failed = drain
        .failures
        .iter()
        .map(|(id, cause)| json!({"PartitionID": id, "ErrMsg": cause}));
    Tally {
        total,
        remaining,
        done,
        running: moving.map(|step| step.partition).collect(),
        failed: failed.collect(),
    }
}

/// Every disk weighs the same in the percentage.
fn summary(status: Status, total: usize, disks: &[Tally]) -> Value {
    let done = match status {
        Status::Success => 1.0,
        _ => disks
            .iter()
            .fold(0.0, |sum, disk| sum + disk.done / disks.len() as f64),
    };
    json!({
        "StatusMessage": status.message(), "Progress": format!("{:.2}%", (done * 10_000.0).floor() / 100.0),
        "TotalDpCnt": total, "RemainingDpCnt": disks.iter().map(|disk| disk.remaining).sum::<usize>(),
        "RunningDps": null_if_empty(disks.iter().flat_map(|disk| &disk.running)),
        "FailedDps": null_if_empty(disks.iter().flat_map(|disk| &disk.failed)),
        "IgnoreDps": [], "ResidualDps": [],
    })
}

/// The partitions whose new replica is being built, as `[{Path, PartitionIDs}]`.
pub fn repairs(cluster: &Cluster, kind: NodeKind) -> Value {
    repairs_by_origin(cluster, kind)
        .map(|(path, ids)| json!({"Path": path, "PartitionIDs": ids}))
        .collect()
}

/// The same for data partitions, in the shape that their diagnosis has.
pub fn data_repair_infos(cluster: &Cluster) -> Value {
    let entry = |(path, ids): (String, Vec<u64>)| {
        let infos: Value = ids.iter().map(|id| json!({"PartitionID": id})).collect();
        json!({"Path": path, "PartitionInfos": infos})
    };
    repairs_by_origin(cluster, Data).map(entry).collect()
}

fn repairs_by_origin(
    cluster: &Cluster,
    kind: NodeKind,
) -> impl Iterator<Item = (String, Vec<u64>)> {
    let mut origins = BTreeMap::<_, Vec<_>>::new();
    for step in cluster
        .moves
        .iter()
        .filter(|step| step.kind == kind && !step.is_paused(cluster))
    {
        let node = if step.source.is_empty() {
            &step.target
        } else {
            &step.source
        };
        let path = if kind == Data {
            format!("{node}:{}", step.source_disk)
        } else {
            node.clone()
        };
        origins.entry(path).or_default().push(step.partition);
    }
    origins.into_iter()
}
