//! The control socket: HTTP and JSON on `<state>/adm.sock`.

mod client;
mod server;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use adm_controllers::ledger::Record;
use adm_controllers::request::Request;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

pub use client::Client;
pub use server::{bind, serve};

use crate::store::{self, StateDirectory, Store};

const STATUS: &str = "/v1/status";
const SYNC: &str = "/v1/sync";
const REQUESTS: &str = "/v1/requests";
const SHUTDOWN: &str = "/v1/shutdown";

#[derive(Serialize, Deserialize)]
struct Asked {
    request: Request,
    by: String,
}

/// What the store answers in the same way with or without an operator.
#[derive(Clone, Copy, Debug)]
pub enum Listing {
    Events,
    Operations,
    Instances,
    Revisions,
}

impl Listing {
    const ALL: [Self; 4] = [Self::Events, Self::Operations, Self::Instances, Self::Revisions];

    fn route(self) -> &'static str {
        match self {
            Self::Events => "/v1/events",
            Self::Operations => "/v1/operations",
            Self::Instances => "/v1/instances",
            Self::Revisions => "/v1/revisions",
        }
    }

    async fn read(self, store: &dyn Store) -> Result<Json, store::Error> {
        Ok(match self {
            Self::Events => json!(store::read_events(store).await?),
            Self::Revisions => json!(store::read_revisions(store).await?),
            Self::Operations => {
                json!(store::read_ledger(store).await?.map(|ledger| ledger.operations).unwrap_or_default())
            }
            Self::Instances => {
                let Some(ledger) = store::read_ledger(store).await? else { return Ok(json!([])) };
                let applied = ledger.records.values().map(|record: &Record| &record.applied);
                let wanted = ledger.blueprint().into_iter().flat_map(|blueprint| &blueprint.instances);
                json!(
                    applied
                        .chain(wanted.filter(|wanted| !ledger.records.contains_key(&wanted.key)))
                        .collect::<Vec<_>>()
                )
            }
        })
    }
}

/// A path to the socket that fits a socket address (about 100 bytes), valid while the file is open.
fn socket_path(state: &StateDirectory) -> io::Result<(PathBuf, File)> {
    let (directory, socket) = (File::open(state.path())?, state.socket());
    let short =
        PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd())).join(socket.file_name().unwrap_or_default());
    Ok((if socket.as_os_str().len() < 100 { socket } else { short }, directory))
}
