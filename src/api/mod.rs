//! HTTP and JSON: the user API on `adm.sock` and perhaps TCP, and the admin endpoint on `admin.sock`.

pub mod bodies;
mod client;
mod link;
pub mod route;
mod server;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use adm_controllers::state::records::Record;
use serde_json::{Value as Json, json};

pub use client::{Client, Granted};
pub use link::Remote;
pub use server::{Server, Sockets, TcpSettings, WebhookSecret};

use crate::store::{self, StateDirectory, Store};

/// The header in which a proxy user names whom it acts for.
const ACT_AS: &str = "adm-act-as";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Endpoint {
    User,
    Admin,
}

impl Endpoint {
    fn socket_name(self) -> &'static str {
        let [user, admin] = StateDirectory::SOCKETS;
        if self == Self::User { user } else { admin }
    }

    fn socket(self, state: &StateDirectory) -> PathBuf {
        state.path().join(self.socket_name())
    }

    /// A path to the socket that fits a socket address (about 100 bytes), valid while the file is open.
    fn address(self, state: &StateDirectory) -> io::Result<(PathBuf, Option<File>)> {
        if self.socket(state).as_os_str().len() < 100 {
            return Ok((self.socket(state), None));
        }
        // Other users may pass through the directory, and not read it.
        let directory = File::options()
            .read(true)
            .custom_flags(nix::libc::O_PATH)
            .open(state.path())?;
        Ok((
            format!(
                "/proc/self/fd/{}/{}",
                directory.as_raw_fd(),
                self.socket_name()
            )
            .into(),
            Some(directory),
        ))
    }
}

/// What the store answers in the same way with or without an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Events,
    Operations,
    Instances,
    Revisions,
}

impl Listing {
    async fn read(self, store: &dyn Store) -> Result<Json, store::Error> {
        Ok(match self {
            Self::Events => json!(store::read_events(store).await?),
            Self::Revisions => json!(store::read_revisions(store).await?),
            Self::Operations => {
                json!(
                    store::read_ledger(store)
                        .await?
                        .map(|ledger| ledger.operations)
                        .unwrap_or_default()
                )
            }
            Self::Instances => {
                let Some(ledger) = store::read_ledger(store).await? else {
                    return Ok(json!([]));
                };
                let applied = ledger
                    .records
                    .values()
                    .map(|record: &Record| &record.applied);
                let wanted = ledger
                    .blueprint()
                    .into_iter()
                    .flat_map(|blueprint| &blueprint.instances);
                json!(
                    applied
                        .chain(wanted.filter(|wanted| !ledger.records.contains_key(&wanted.key)))
                        .collect::<Vec<_>>()
                )
            }
        })
    }
}
