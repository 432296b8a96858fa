//! A metanode's or datanode's config, with the checks that make a start fail.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::config::Config;
use crate::machine;
use crate::protocol::NodeKind;
use crate::units::GIB;
use crate::{files, version};

pub struct Settings {
    pub kind: NodeKind,
    pub listen: u16,
    pub smux_port: i64,
    pub heartbeat_port: String,
    pub replica_port: String,
    pub zone: String,
    /// Where partitions lie: a datanode's disks, or a metanode's one `metadataDir`.
    pub disks: Vec<PathBuf>,
    /// Datanodes only: bytes of each disk that do not count as space.
    pub disk_reserve: u64,
    /// Datanodes only, and 0 before 3.5.
    pub media_type: i64,
    /// Metanodes only.
    pub memory: u64,
}

impl Settings {
    /// Also creates the node's directories, and pins its ports there on the first start.
    pub fn read(kind: NodeKind, config: &Config) -> Result<Self, String> {
        let (heartbeat_key, replica_key) = match kind {
            NodeKind::Meta => ("raftHeartbeatPort", "raftReplicaPort"),
            NodeKind::Data => ("raftHeartbeat", "raftReplica"),
        };
        let listen = config.required("listen")?.parse::<u16>();
        let listen = listen.or(Err("bad listen config"))?;
        let smux_shift = Some(config.integer("smuxPortShift")).filter(|&shift| shift != 0);
        let zone = config.required("zoneName").unwrap_or("default");
        let raft_dir = Path::new(config.required("raftDir")?);
        let mut settings = Self {
            kind,
            listen,
            smux_port: i64::from(listen) + smux_shift.unwrap_or(500),
            heartbeat_port: config.required(heartbeat_key)?.to_owned(),
            replica_port: config.required(replica_key)?.to_owned(),
            zone: zone.to_owned(),
            disks: Vec::new(),
            disk_reserve: (config.integer("diskRdonlySpace").max(0) as u64).max(5 * GIB),
            media_type: 0,
            memory: 0,
        };
        match kind {
            NodeKind::Meta => {
                let metadata_dir = Path::new(config.required("metadataDir")?);
                settings.memory = memory(config)?;
                settings.disks = vec![metadata_dir.to_owned()];
                settings.pin_ports(metadata_dir)?;
            }
            NodeKind::Data => {
                settings.media_type = media_type(config)?;
                settings.disks = disks(config)?;
                settings.pin_ports(raft_dir)?;
            }
        }
        files::create_dir(&raft_dir.join("logs"))?;
        Ok(settings)
    }

    fn pin_ports(&self, dir: &Path) -> Result<(), String> {
        files::create_dir(dir)?;
        let path = dir.join("constcfg");
        // The misspelling is CubeFS's.
        let ports = json!({
            "listen": self.listen.to_string(),
            "raftReplicaPort": self.replica_port,
            "raftHeartbetPort": self.heartbeat_port,
        });
        match files::read_json::<Value>(&path)? {
            None => files::write_json(&path, &ports),
            Some(pinned) if pinned == ports => Ok(()),
            Some(pinned) => Err(format!(
                "constCfg check failed {} compare const config {pinned} and {ports} failed",
                path.display()
            )),
        }
    }
}

fn memory(config: &Config) -> Result<u64, String> {
    let host_memory = machine::total_memory()?;
    let memory = match config.quoted_number("memRatio")? {
        Some(percent @ 1..=99) => host_memory * percent / 100,
        Some(percent) => return Err(format!("cfgMemRatio is not legal, now {percent}")),
        None => config.string("totalMem").parse().unwrap_or(0),
    };
    if memory == 0 || memory > host_memory.saturating_sub(GIB) {
        let advice = "Recommended to be configured as 80 percent of physical machine memory";
        return Err(format!("bad totalMem config,{advice}"));
    }
    Ok(memory)
}

fn media_type(config: &Config) -> Result<i64, String> {
    match config.integer("mediaType") {
        _ if !version::knows_media_types() => Ok(0),
        valid @ (1 | 2) => Ok(valid),
        _ if !config.has("mediaType") => Err("parseConfig: configKey[mediaType] not set".into()),
        other => Err(format!("parseConfig: invalid mediaType({other})")),
    }
}

fn disks(config: &Config) -> Result<Vec<PathBuf>, String> {
    let parse = |disk: &String| {
        let [path, reserve] = disk.split(':').collect::<Vec<_>>()[..] else {
            return Err("invalid disk configuration. Example: PATH:RESERVE_SIZE".to_owned());
        };
        if let Err(error) = reserve.parse::<u64>() {
            return Err(format!("invalid disk reserved space. Error: {error}"));
        }
        if Path::new(path).is_file() {
            return Err("Disk path is not dir".to_owned());
        }
        Ok(PathBuf::from(path))
    };
    config.strings("disks").iter().map(parse).collect()
}
