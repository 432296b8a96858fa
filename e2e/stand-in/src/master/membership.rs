//! `/raftNode/add` and `/raftNode/remove`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::failure::Failure;
use super::settings::Member;
use super::{Master, params};
use crate::http::Request;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum MemberChange {
    Add(Member),
    Remove(u64),
}

impl MemberChange {
    pub fn apply_to(&self, voters: &mut Vec<Member>) {
        let (Self::Add(Member { id, .. }) | Self::Remove(id)) = self;
        voters.retain(|voter| voter.id != *id);
        if let Self::Add(member) = self {
            voters.push(member.clone());
        }
    }
}

/// Like CubeFS, it does not check that the new member runs, so a call can cost the majority.
pub fn add(master: &Master, request: &Request) -> Result<Value, Failure> {
    let member = member(request)?;
    let done = format!(
        "add  raft node id :{}, addr:{} successfully \n",
        member.id, member.addr
    );
    commit(master, MemberChange::Add(member)).map(|()| done.into())
}

/// Only the id counts, and an unknown one is no error.
pub fn remove(master: &Master, request: &Request) -> Result<Value, Failure> {
    let Member { id, addr } = member(request)?;
    let done = format!("remove  raft node id :{id},adr:{addr} successfully\n");
    commit(master, MemberChange::Remove(id)).map(|()| done.into())
}

fn member(request: &Request) -> Result<Member, Failure> {
    let addr = Some(request.param("addr")).filter(|addr| addr.contains(':'));
    Ok(Member {
        id: params::required(request, "id")?,
        addr: addr.ok_or(Failure::bad_parameter("addr"))?,
    })
}

fn commit(master: &Master, change: MemberChange) -> Result<(), Failure> {
    let committed = master.raft.change(|cluster| {
        cluster.member_changes.push(change);
        Ok(())
    });
    committed.map_err(|failure| Failure::internal(failure.message))
}
