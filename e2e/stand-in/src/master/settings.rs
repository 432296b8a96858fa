//! A master's config, with the checks that make a start fail.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::log;
use crate::units::{GIB, MIB};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: u64,
    /// `ip:listen`.
    pub addr: String,
}

#[derive(Clone)]
pub struct Settings {
    pub cluster_name: String,
    pub id: u64,
    pub ip: String,
    pub listen: String,
    /// From `peers`, whatever has been added or removed since the start.
    pub members: Vec<Member>,
    pub wal_dir: PathBuf,
    pub store_dir: PathBuf,
    /// The same on every member.
    pub heartbeat_port: i64,
    pub replica_port: i64,
    pub node_set_capacity: usize,
    pub meta_reserved_memory: u64,
    pub different_raft_ports: bool,
    pub replicas_may_share_a_host: bool,
    pub single_node_mode: bool,
    pub deletes_directly: bool,
    /// Only permits the call that labels a cluster from before 3.5.
    pub legacy_media_type: u64,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, String> {
        let port = |key, default| {
            Some(config.integer(key))
                .filter(|&p| p > 1024)
                .unwrap_or(default)
        };
        let capacity = config.quoted_number("nodeSetCap")?;
        let reserved = config.quoted_number("metaNodeReservedMem")?;
        let members = config.required("peers")?.split(',').map(member);
        let settings = Self {
            cluster_name: config.required("clusterName")?.to_owned(),
            id: config.quoted_number("id")?.ok_or("bad id config")?,
            ip: config.string("ip").to_owned(),
            listen: config.required("listen")?.to_owned(),
            members: members.collect::<Result<_, _>>()?,
            wal_dir: config.required("walDir")?.into(),
            store_dir: config.required("storeDir")?.into(),
            heartbeat_port: port("heartbeatPort", 5901),
            replica_port: port("replicaPort", 5902),
            node_set_capacity: capacity.filter(|&nodes| nodes >= 3).unwrap_or(18) as usize,
            meta_reserved_memory: reserved.filter(|&bytes| bytes >= 32 * MIB).unwrap_or(GIB),
            different_raft_ports: config.boolean("raftPartitionCanUseDifferentPort", false),
            replicas_may_share_a_host: config.boolean("allowMultipleReplicasOnSameMachine", true),
            single_node_mode: config.boolean("singleNodeMode", false),
            deletes_directly: config.boolean("enableDirectDeleteVol", false),
            legacy_media_type: config.integer("legacyDataMediaType").max(0) as u64,
        };
        if settings.id == 0 || settings.addr_of(settings.id).is_none() {
            return Err(format!("bad id config: peers has no id {}", settings.id));
        }
        Ok(settings)
    }

    pub fn addr_of(&self, id: u64) -> Option<&str> {
        let member = self.members.iter().find(|member| member.id == id)?;
        Some(&member.addr)
    }
}

fn member(entry: &str) -> Result<Member, String> {
    let [id, ip, port, ..] = entry.split(':').collect::<Vec<_>>()[..] else {
        log::output("panic: runtime error: index out of range");
        std::process::exit(2)
    };
    let bad = |_| format!("bad peers config: {entry:?}");
    Ok(Member {
        id: id.parse().map_err(bad)?,
        addr: format!("{ip}:{}", port.parse::<u16>().map_err(bad)?),
    })
}
