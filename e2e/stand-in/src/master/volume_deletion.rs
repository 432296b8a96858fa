//! `/vol/delete` only marks a volume. The leader purges it when its time has come.

use std::thread;
use std::time::SystemTime;

use serde_json::Value;

use super::cluster::{Cluster, Deletion};
use super::drains::moves::drop_replica;
use super::failure::Failure;
use super::volume_changes::check_auth_key;
use super::{Master, params};
use crate::http::Request;
use crate::timing::{DELETION_DELAY, PURGE_ROUND};

pub fn mark(master: &Master, request: &Request) -> Result<Value, Failure> {
    let name = params::volume_name(request)?;
    let key = params::required::<String>(request, "authKey")?;
    let delete = params::switch(request, "delete")?.unwrap_or(true);
    master.raft.change(|cluster| {
        let volume = cluster.volume_mut(&name)?;
        let (deletion, done) = match (delete, volume.deletion) {
            // Even with `delete=false`.
            _ if master.settings.deletes_directly => (Some(Deletion::Direct), "delete"),
            (true, None) => (
                Some(Deletion::At(SystemTime::now() + DELETION_DELAY)),
                "delete vol: forbid",
            ),
            (true, Some(_)) => {
                return Err((
                    8,
                    "vol has been mark delete, repeated deletions are not allowed",
                )
                    .into());
            }
            (false, Some(Deletion::At(_))) => (None, "undelete vol: unforbid"),
            (false, _) => {
                return Err((
                    9,
                    &*format!("vol[{name}] was not previously deleted or already deleted"),
                )
                    .into());
            }
        };
        check_auth_key(volume, &key)?;
        volume.deletion = deletion;
        if master.settings.deletes_directly {
            revoke(cluster, &name);
        }
        Ok(format!("{done} vol[{name}] successfully,from[{}]", request.source).into())
    })
}

pub fn purge_while_leading(master: &Master) {
    while !master.raft.is_stopped() {
        thread::sleep(PURGE_ROUND);
        let Some(view) = master.view() else { continue };
        for (name, _) in view
            .cluster
            .volumes
            .iter()
            .filter(|(_, volume)| volume.deletion.is_some_and(is_due))
        {
            // Whatever fails is tried again in the next round.
            let _ = purge(master, name);
        }
    }
}

fn is_due(deletion: Deletion) -> bool {
    !matches!(deletion, Deletion::At(time) if time > SystemTime::now())
}

fn purge(master: &Master, name: &str) -> Result<(), Failure> {
    let _turn = master.drain_turn.lock().unwrap();
    let partitions = master.raft.change(|cluster| {
        cluster
            .volumes
            .remove(name)
            .filter(|volume| volume.deletion.is_some_and(is_due))
            .ok_or(Failure::no_volume())?;
        revoke(cluster, name);
        let gone: Vec<_> = cluster
            .partitions
            .extract_if(.., |partition| partition.volume == name)
            .collect();
        cluster.moves.retain(|step| {
            !gone
                .iter()
                .any(|p| (p.kind, p.id) == (step.kind, step.partition))
        });
        Ok(gone)
    })?;
    for partition in partitions {
        partition
            .hosts()
            .iter()
            .for_each(|host| drop_replica(host, partition.id));
    }
    Ok(())
}

fn revoke(cluster: &mut Cluster, volume: &str) {
    cluster
        .users
        .values_mut()
        .for_each(|user| user.policy.forget(volume));
}
