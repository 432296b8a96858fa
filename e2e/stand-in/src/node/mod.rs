//! The metanode and the datanode, which differ in little but names.

mod local_api;
mod registration;
mod settings;
mod storage;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use crate::config::Config;
use crate::http::{self, Request, Response};
use crate::machine::{self, MIB};
use crate::master_client::MasterClient;
use crate::protocol::{NodeKind, ReplicaReport, Report, Space};
use crate::{Server, files, ports};
use registration::Registration;
use settings::Settings;
use storage::{Replica, Storage};

/// What a real idle metanode takes, so that the same `totalMem` makes both writable.
const RESIDENT_MEMORY: u64 = 100 * MIB;

struct Node {
    settings: Settings,
    registration: Registration,
    storage: Storage,
}

pub fn start(kind: NodeKind, config: &Config) -> Result<Arc<dyn Server>, String> {
    let masters = MasterClient::new(config)?;
    let settings = Settings::read(kind, config)?;
    let registration = registration::register(&masters, &settings, config.string("localIP"))?;

    let ip = &registration.ip;
    let raft_listener = ports::listen(ip, &settings.heartbeat_port)?;
    ports::occupy(ip, &settings.replica_port)?;
    let interface = ports::interface(config, ip);
    let listener = ports::listen(interface, &settings.listen.to_string())?;
    ports::occupy(interface, &settings.smux_port.to_string())?;

    let node = Arc::new(Node { storage: Storage::load(&settings, &registration)?, settings, registration });
    for listener in [listener, raft_listener] {
        let node = node.clone();
        http::serve(listener, move |request| Some(node.serve_peer(request)));
    }
    Ok(node)
}

impl Server for Node {
    fn local_api(&self, request: &Request) -> Response {
        local_api::respond(self, request)
    }
}

impl Node {
    /// Answers masters, gateways and other nodes.
    fn serve_peer(&self, request: &Request) -> Response {
        match request.path() {
            "/report" => request.answer(|()| Ok(self.report())),
            "/createPartition" => request.answer(|partition| self.storage.create(partition)),
            "/object" => {
                let response = self.serve_object(request);
                response.unwrap_or_else(|problem| Response::text(500, &problem))
            }
            _ => Response::not_found(),
        }
    }

    fn serve_object(&self, request: &Request) -> Result<Response, String> {
        let number = |name| request.param(name).parse::<u64>().or(Err("not a number"));
        let replica = self.storage.replica(number("partition")?);
        let dir = replica.ok_or("data partition not exists")?.dir();
        let path = dir.join(format!("object_{}", number("name")?));
        if request.method == "PUT" {
            return files::write(&path, &request.body).map(|()| Response::json(&()));
        }
        match std::fs::read(path) {
            Ok(content) => Ok(Response::new(200, "application/octet-stream", content)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Response::not_found()),
            Err(error) => Err(error.to_string()),
        }
    }

    fn report(&self) -> Report {
        let name = |disk: &PathBuf| disk.display().to_string();
        let disks = || self.storage.disks.iter();
        let summary = |replica: &Replica| ReplicaReport {
            partition: replica.partition.id,
            disk: name(&replica.disk),
            state: replica.state(),
        };
        Report {
            node_id: self.registration.id,
            zone: self.settings.zone.clone(),
            space: self.space(),
            disks: disks().map(name).collect(),
            lost_disks: disks().filter(|disk| !disk.is_dir()).map(name).collect(),
            replicas: self.storage.replicas().iter().map(summary).collect(),
        }
    }

    fn space(&self) -> Space {
        if self.settings.kind == NodeKind::Meta {
            return Space {
                total: self.settings.memory,
                used: RESIDENT_MEMORY,
                available: self.settings.memory.saturating_sub(RESIDENT_MEMORY),
            };
        }
        let disks = self.storage.disks.iter();
        disks.filter_map(|disk| machine::disk_space(disk, self.settings.disk_reserve)).fold(
            Space::default(),
            |sum, disk| Space {
                total: sum.total + disk.total,
                used: sum.used + disk.used,
                available: sum.available + disk.available,
            },
        )
    }
}
