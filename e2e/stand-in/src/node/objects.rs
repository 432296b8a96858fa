//! Objects as files in a data partition. Each begins with the time of its writing, and the newest wins.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use super::storage::{Replica, Storage};
use crate::files;
use crate::http::{self, Request, Response};
use crate::protocol::{Fill, Holding, Partition, STAMP_BYTES, Search};
use crate::timing::SLOW_CALL;

const PREFIX: &str = "object_";

/// PUT and GET. A write that leaves out a member is refused, or a new replica could miss it.
/// An empty PUT only asks whether a write would be taken.
pub fn serve(storage: &Storage, request: &Request) -> Result<Response, String> {
    let number = |name| request.param(name).parse::<u64>().or(Err("not a number"));
    let name = number("name")?;
    storage.with_replica(number("partition")?, |replica| {
        if request.method != "PUT" {
            let found = |content| Response::new(200, "application/octet-stream", content);
            return Ok(read(replica, name)?.map_or_else(Response::not_found, found));
        }
        let addressed = request.param("hosts");
        if !replica
            .partition
            .hosts()
            .iter()
            .all(|host| addressed.split(',').any(|other| other == *host))
        {
            return Err("the partition has other members".to_owned());
        } else if !replica.dir().is_dir() {
            return Err("the partition's directory is gone".to_owned());
        } else if request.body.is_empty() {
            return Ok(Response::json(&()));
        }
        keep_newer(replica, name, &request.body).map(|()| Response::json(&()))
    })
}

pub fn find(storage: &Storage, Search { name, partitions }: Search) -> Vec<Holding> {
    let stamp_in = |replica: &Replica| {
        let mut stamp = [0; STAMP_BYTES];
        fs::File::open(path(replica, name))
            .and_then(|mut file| file.read_exact(&mut stamp))
            .ok()
            .map(|()| stamp)
    };
    let held = partitions
        .into_iter()
        .filter_map(|id| storage.replica(id))
        .filter(|replica| replica.dir().is_dir());
    held.map(|replica| Holding {
        partition: replica.partition.id,
        stamp: stamp_in(&replica),
    })
    .collect()
}

/// For a new member. Every write that is not in this list will be sent to that member too.
/// `None` if this node has lost the partition.
pub fn list(storage: &Storage, partition: Partition) -> Result<Option<Vec<u64>>, String> {
    if !storage
        .replica(partition.id)
        .is_some_and(|replica| replica.dir().is_dir())
    {
        return Ok(None);
    }
    storage.learn_members(&partition)?;
    storage.with_replica(partition.id, |replica| {
        Ok(Some(
            sizes(replica)?.into_iter().map(|(name, _)| name).collect(),
        ))
    })
}

/// Copies every object from the other members. All must answer, and one must have the partition.
pub fn fill(storage: &Storage, Fill { partition, from }: Fill) -> Result<(), String> {
    let mut found = from.is_empty();
    for host in from {
        let names: Option<Vec<u64>> = http::call(&host, "/objects", &partition, SLOW_CALL)?;
        found |= names.is_some();
        for name in names.unwrap_or_default() {
            let target = format!("/object?partition={}&name={name}", partition.id);
            let copy = http::send(&host, "GET", &target, &[], SLOW_CALL)?;
            if copy.status != 200 {
                return Err(format!("{host} lacks object {name}"));
            }
            storage.with_replica(partition.id, |replica| {
                keep_newer(replica, name, &copy.body)
            })?;
        }
    }
    found
        .then_some(())
        .ok_or("no member has the partition".to_owned())
}

pub fn bytes_in(replica: &Replica) -> u64 {
    sizes(replica)
        .unwrap_or_default()
        .iter()
        .map(|(_, size)| size)
        .sum()
}

/// Pairs of name and size.
fn sizes(replica: &Replica) -> Result<Vec<(u64, u64)>, String> {
    let describe = |entry: fs::DirEntry| {
        let name = entry
            .file_name()
            .to_str()?
            .strip_prefix(PREFIX)?
            .parse()
            .ok()?;
        Some((name, entry.metadata().ok()?.len()))
    };
    let entries = fs::read_dir(replica.dir()).map_err(|error| error.to_string())?;
    Ok(entries.flatten().filter_map(describe).collect())
}

fn path(replica: &Replica, name: u64) -> PathBuf {
    replica.dir().join(format!("{PREFIX}{name}"))
}

fn read(replica: &Replica, name: u64) -> Result<Option<Vec<u8>>, String> {
    match fs::read(path(replica, name)) {
        Ok(content) => Ok(Some(content)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

fn keep_newer(replica: &Replica, name: u64, stamped: &[u8]) -> Result<(), String> {
    match read(replica, name)? {
        Some(stored) if *stored >= *stamped => Ok(()),
        _ => files::write(&path(replica, name), stamped),
    }
}
