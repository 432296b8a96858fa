//! A node's first contact with the masters.

use serde::Deserialize;
use serde_json::json;

use super::settings::Settings;
use crate::master_client::{MasterClient, MasterError};
use crate::protocol::NodeKind;
use crate::timing::REGISTRATION_RETRY;
use crate::{log, version};

/// What the masters say about this node.
pub struct Registration {
    pub id: u64,
    pub ip: String,
    pub partitions: Vec<u64>,
    /// The disks that a datanode had when it last ran.
    pub known_disks: Vec<String>,
    /// The disks on which the masters list a replica.
    pub used_disks: Vec<String>,
    /// Whether peers are dialled on their own raft ports, rather than on this node's numbers.
    pub different_raft_ports: bool,
}

/// Tries for ever, except that from 3.5 on a node gives up when the masters do not suit it.
pub fn register(
    masters: &MasterClient,
    settings: &Settings,
    local_ip: &str,
) -> Result<Registration, String> {
    let gives_up = version::knows_media_types();
    if gives_up && settings.kind == NodeKind::Meta {
        demand_media_types(masters).inspect_err(|reason| log::error(reason))?;
    }
    loop {
        match attempt(masters, settings, local_ip) {
            Ok(registration) => return Ok(registration),
            Err(MasterError::Refused(reason))
                if gives_up
                    && settings.kind == NodeKind::Data
                    && reason.contains("mediaType not match") =>
            {
                log::error(&format!("[register] register to master failed: {reason}"));
                return Err(reason);
            }
            Err(error) => log_retry(&error),
        }
        std::thread::sleep(REGISTRATION_RETRY);
    }
}

/// Waits for a leader, which must run 3.5 and have a media type for every datanode.
fn demand_media_types(masters: &MasterClient) -> Result<(), String> {
    let cause = loop {
        match masters.get("/admin/getUpgradeCompatibleSettings") {
            Ok(settings) if settings["DataMediaTypeVaild"] == true => return Ok(()),
            Ok(_) => break "master not set vaild mediaType",
            Err(error) if error.to_string().contains("404 page not found") => {
                break "master version not support this API";
            }
            Err(error) => log_retry(&error),
        }
        std::thread::sleep(REGISTRATION_RETRY);
    };
    Err(format!("getUpgradeCompatibleSettings from master: {cause}"))
}

fn log_retry(error: &MasterError) {
    log::error(&format!(
        "action[registerToMaster] cannot register this node to master err({error}), keep retry"
    ));
}

fn attempt(
    masters: &MasterClient,
    settings: &Settings,
    local_ip: &str,
) -> Result<Registration, MasterError> {
    let cluster = masters.get("/admin/getIp")?;
    let ip = match local_ip {
        "" => cluster["Ip"].as_str().unwrap_or_default(),
        configured => configured,
    };
    let query = form_urlencoded::Serializer::new(String::new())
        .append_pair("addr", &format!("{ip}:{}", settings.listen))
        .append_pair("zoneName", &settings.zone)
        .append_pair("heartbeatPort", &settings.heartbeat_port)
        .append_pair("replicaPort", &settings.replica_port)
        .append_pair("mediaType", &settings.media_type.to_string())
        .finish();
    let route = settings.kind.route();
    let id = masters.get(&format!("{route}/add?{query}"))?;
    let ask = || masters.get(&format!("{route}/get?{query}"));
    let record = match ask().or_else(|_| ask()).or_else(|_| ask()) {
        // CubeFS's datanode then goes on as if it had no partitions.
        Err(_) if settings.kind == NodeKind::Data => {
            json!({"ID": id, settings.kind.partitions_key(): []})
        }
        answer => answer?,
    };
    let malformed = |error: serde_json::Error| MasterError::Unavailable(error.to_string());
    let placements = record["PersistenceDataPartitionsWithDiskPath"]
        .as_array()
        .into_iter()
        .flatten();
    Ok(Registration {
        id: u64::deserialize(&record["ID"]).map_err(malformed)?,
        ip: ip.to_owned(),
        partitions: Vec::deserialize(&record[settings.kind.partitions_key()]).map_err(malformed)?,
        known_disks: Vec::deserialize(&record["AllDisks"]).unwrap_or_default(),
        used_disks: placements
            .filter_map(|placement| Some(placement["Disk"].as_str()?.into()))
            .collect(),
        different_raft_ports: cluster["RaftPartitionCanUsingDifferentPort"] == true,
    })
}
