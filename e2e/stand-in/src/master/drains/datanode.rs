//! The calls that start and stop a datanode's drain.

use serde_json::Value;

use super::disk;
use super::state::Status;
use crate::http::Request;
use crate::master::cluster::NodeRecord;
use crate::master::failure::Failure;
use crate::master::{Master, params};
use crate::protocol::NodeKind::Data;

/// Only marks the node, and does not check that its partitions have anywhere to go.
pub fn decommission(master: &Master, request: &Request) -> Result<Value, Failure> {
    let limit = params::optional(request, "count")?.unwrap_or(0);
    edit(master, request, |addr, NodeRecord { drain, .. }| {
        if drain.status.is_working() {
            let status = drain.status as u8;
            return Err(Failure::internal(format!(
                "migrate src({addr}) is still on working, please wait,check or cancel if abnormal:{status}"
            )));
        }
        (drain.status, drain.limit) = (Status::Marked, limit);
        drain.parts.clear();
        Ok(format!(
            "decommission data node [{addr}] submited!need check status later!"
        ))
    })
}

/// The disks stay disabled, so the node still gets no new partitions.
pub fn pause(master: &Master, request: &Request) -> Result<Value, Failure> {
    edit(master, request, |addr, NodeRecord { drain, .. }| {
        if !drain.status.is_under_way() {
            return Err(Failure::internal(format!(
                "dataNode[{addr}] status[{}] cannot pause",
                drain.status as u8
            )));
        }
        (drain.status, drain.to_be_offline) = (Status::Paused, false);
        for (disk, part) in &mut drain.disks {
            if drain.parts.contains(disk) && part.status.is_under_way() {
                part.status = Status::Paused;
            }
        }
        Ok(format!(
            "pause decommission data node [{addr}] with paused failed[[]]"
        ))
    })
}

/// Reports success in every state, but reaches only disks that are being drained. So a drain that
/// is still marked goes on, and a disk that is empty or has failed stays disabled.
pub fn cancel(master: &Master, request: &Request) -> Result<Value, Failure> {
    let addr: String = params::required(request, "addr")?;
    let unknown = |_| Failure::internal(format!("dataNode[{addr}] not found"));
    let parts = master.raft.change(|cluster| {
        let drain = &mut cluster.node_mut(Data, &addr).map_err(unknown)?.drain;
        drain.to_be_offline = false;
        let open = drain
            .parts
            .iter()
            .filter(|disk| drain.status_of(disk).can_be_cancelled());
        Ok(open.cloned().collect::<Vec<_>>())
    })?;
    disk::cancel_drains(master, &addr, &parts)?;
    Ok(format!("cancel decommission data node [{addr}] success").into())
}

/// Enables every disk that the node still reports, also one that was drained on its own.
pub fn reset(master: &Master, request: &Request) -> Result<Value, Failure> {
    edit(master, request, |addr, NodeRecord { drain, disks, .. }| {
        disks.iter().for_each(|disk| drain.forget_disk(disk));
        (drain.status, drain.limit, drain.to_be_offline) = (Status::Initial, 0, false);
        drain.parts.clear();
        Ok(format!(
            "reset decommission status for datanode {addr} success"
        ))
    })
}

fn edit(
    master: &Master,
    request: &Request,
    edit: impl FnOnce(&str, &mut NodeRecord) -> Result<String, Failure>,
) -> Result<Value, Failure> {
    let addr: String = params::required(request, "addr")?;
    master
        .raft
        .change(|cluster| edit(&addr, cluster.node_mut(Data, &addr)?))
        .map(Value::from)
}
