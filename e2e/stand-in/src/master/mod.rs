//! The master.

mod cluster;
mod consensus;
mod failure;
mod heartbeats;
mod raft;
mod replies;
mod routes;
mod settings;
mod store;
mod view;
mod volumes;

use std::sync::Arc;
use std::thread;

use crate::config::Config;
use crate::timing::MASTER_SHUTDOWN;
use crate::{Server, http, log, ports};
use heartbeats::Heartbeats;
use raft::Raft;
use settings::Settings;
use store::Store;

struct Master {
    settings: Settings,
    raft: Arc<Raft>,
    heartbeats: Heartbeats,
}

pub fn start(config: &Config) -> Result<Arc<dyn Server>, String> {
    let settings = Settings::read(config)?;
    let store = Store::open(&settings)?;
    if store.entry().cluster.different_raft_ports && !settings.different_raft_ports {
        return Err("raftPartitionCanUseDifferentPort cannot be turned off".to_owned());
    }
    let master = Arc::new(Master { raft: Raft::start(&settings, store)?, heartbeats: Heartbeats::default(), settings });
    let (sender, server) = (master.clone(), master.clone());
    thread::spawn(move || heartbeats::send_while_leading(&sender));

    let interface = ports::interface(config, &master.settings.ip);
    match ports::listen(interface, &master.settings.listen) {
        Ok(listener) => {
            http::serve(listener, move |request| (!server.raft.is_stopped()).then(|| routes::respond(&server, request)))
        }
        // Like the real one, it stays up and serves nothing.
        Err(error) => log::error(&format!("serveAPI: serve http server failed: {error}")),
    }
    Ok(master)
}

impl Server for Master {
    /// Falls silent at once, but takes its time to exit.
    fn shut_down(&self) {
        self.raft.stop();
        thread::sleep(MASTER_SHUTDOWN);
    }
}
