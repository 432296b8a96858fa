//! The calls that start and stop the drain of one disk.

use serde_json::Value;

use super::moves;
use super::state::{DiskDrain, Status};
use crate::http::Request;
use crate::master::cluster::Cluster;
use crate::master::failure::Failure;
use crate::master::{Master, params};
use crate::protocol::NodeKind::Data;

/// With `count` it ends in success while partitions remain, and the disk stays disabled.
pub fn decommission(master: &Master, request: &Request) -> Result<Value, Failure> {
    let (addr, disk) = named(request)?;
    let limit = params::optional(request, "count")?.unwrap_or(0);
    let disable = params::optional(request, "diskDisable")?.unwrap_or(true);
    master.raft.change(|cluster| {
        let node = cluster.node_mut(Data, &addr)?;
        if !node.disks.contains(&disk) {
            return Err(Failure::internal("disk not exists"));
        }
        if !node.drain.mark_disk(&disk, limit) {
            return Err(Failure::internal(format!(
                "migrate src({addr}) diskPath({disk}) is still on working"
            )));
        }
        if disable {
            node.drain.disabled_disks.insert(disk.clone());
        }
        Ok(format!("decommission disk [{addr}:{disk}] submited!need check status later!").into())
    })
}

pub fn pause(master: &Master, request: &Request) -> Result<Value, Failure> {
    let (addr, disk) = named(request)?;
    master.raft.change(|cluster| {
        let drain = record(cluster, &addr, &disk)?;
        if !drain.status.is_under_way() {
            return Err(Failure::internal(format!(
                "disk[{disk}] status[{}] cannot pause",
                drain.status as u8
            )));
        }
        drain.status = Status::Paused;
        Ok(format!("pause decommission data node [{addr}] disk[{disk}] successfully").into())
    })
}

pub fn cancel(master: &Master, request: &Request) -> Result<Value, Failure> {
    let (addr, disk) = named(request)?;
    let status = master
        .raft
        .change(|cluster| Ok(record(cluster, &addr, &disk)?.status))?;
    if !status.can_be_cancelled() {
        return Err(Failure::refused(format!(
            "disk {addr}_{disk} status {} do not support cancel",
            status as u8
        )));
    }
    let done = format!("cancel decommission disk[{addr}_{disk}] successfully ");
    cancel_drains(master, &addr, &[disk]).map(|()| done.into())
}

/// Enables the disks, and throws away the replica that is being built. Its predecessor is gone
/// already, so as in CubeFS that partition stays one short until `/dataReplica/add`.
pub fn cancel_drains(master: &Master, addr: &str, disks: &[String]) -> Result<(), Failure> {
    let abandoned = master.raft.change(|cluster| {
        let drain = &mut cluster.node_mut(Data, addr)?.drain;
        for disk in disks {
            drain.enable_disk(disk);
            drain
                .disks
                .entry(disk.clone())
                .and_modify(|drain| drain.status = Status::Cancelled);
        }
        Ok(moves::abandon(cluster, |step| {
            disks.iter().any(|disk| step.leaves(addr, disk))
        }))
    })?;
    for step in abandoned {
        moves::drop_replica(&step.target, step.partition);
    }
    Ok(())
}

/// Succeeds for a disk that was never drained, and for one that the node does not have.
pub fn recommission(master: &Master, request: &Request) -> Result<Value, Failure> {
    let (addr, disk) = named(request)?;
    master.raft.change(|cluster| {
        let drain = &mut cluster.node_mut(Data, &addr)?.drain;
        let status = drain.status_of(&disk);
        if status.is_working() {
            return Err(Failure::internal(format!(
                "disk is {}, can't do recommission",
                status.message()
            )));
        }
        drain.forget_disk(&disk);
        Ok(format!("recommission node[{addr}] disk[{disk}] successfully").into())
    })
}

pub fn named(request: &Request) -> Result<(String, String), Failure> {
    Ok((
        params::required(request, "addr")?,
        params::required(request, "disk")?,
    ))
}

pub fn record<'a>(
    cluster: &'a mut Cluster,
    addr: &str,
    disk: &str,
) -> Result<&'a mut DiskDrain, Failure> {
    let node = cluster.node_mut(Data, addr).ok();
    node.and_then(|node| node.drain.disks.get_mut(disk))
        .ok_or(Failure::no_disk_drain(addr, disk))
}
