//! Who owns a volume, and who else may use it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::Failure;
use super::params;
use super::raft::Raft;
use crate::http::Request;

const NO_POLICY: (u32, &str) = (50, "no vol policy");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Grant {
    user_id: String,
    volume: String,
    policy: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Transfer {
    volume: String,
    user_src: String,
    user_dst: String,
    force: bool,
}

/// Replaces the user's list for the volume, and silently drops what is no permission or action.
pub fn update(raft: &Raft, request: &Request) -> Result<Value, Failure> {
    let mut grant: Grant = params::body(request)?;
    let is_known = |entry: &String| match entry.strip_prefix("perm:builtin:") {
        Some(level) => level.ends_with("ReadOnly") || level.ends_with("Writable"),
        None => ["perm:custom:", "action:oss:", "action:posix:"]
            .iter()
            .any(|kind| entry.starts_with(kind)),
    };
    grant.policy.get_or_insert_default().retain(is_known);
    set(raft, grant)
}

pub fn remove(raft: &Raft, request: &Request) -> Result<Value, Failure> {
    set(
        raft,
        Grant {
            policy: None,
            ..params::body(request)?
        },
    )
}

fn set(
    raft: &Raft,
    Grant {
        user_id,
        volume,
        policy,
    }: Grant,
) -> Result<Value, Failure> {
    raft.change(|cluster| {
        cluster.volume_mut(&volume)?;
        let user = cluster.user_mut(&user_id)?;
        if user.policy.own_vols.contains(&volume) {
            return Err((61, "user owns the volume").into());
        }
        user.policy.authorized_vols.remove(&volume);
        user.policy
            .authorized_vols
            .extend(policy.map(|entries| (volume, entries)));
        Ok(json!(user))
    })
}

pub fn transfer(raft: &Raft, request: &Request) -> Result<Value, Failure> {
    let Transfer {
        volume,
        user_src,
        user_dst,
        force,
    } = params::body(request)?;
    // A step of its own, so an unknown heir leaves the volume in nobody's list, as in CubeFS.
    raft.change(|cluster| {
        if cluster.volume_mut(&volume)?.owner != user_src && !force {
            return Err(NO_POLICY.into());
        }
        match cluster.user_mut(&user_src).map(|user| &mut user.policy) {
            Ok(policy) if policy.own_vols.contains(&volume) => policy.forget(&volume),
            _ if force => {}
            Ok(_) if user_src == user_dst => {}
            Ok(_) => return Err(NO_POLICY.into()),
            Err(unknown) => return Err(unknown),
        }
        Ok(())
    })?;
    raft.change(|cluster| {
        cluster.volume_mut(&volume)?.owner = user_dst.clone();
        let heir = cluster.user_mut(&user_dst)?;
        heir.policy.own(&volume);
        Ok(json!(heir))
    })
}
