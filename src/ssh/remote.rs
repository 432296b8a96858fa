//! A host as the manifests name it, and the ways to its shell, Docker and ports that its sshd leaves open.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use adm_controllers::model::host::SshAccess;
use adm_controllers::model::ssh::Client;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, OnceCell};

use super::rest::Rest;
use super::sudo::Privilege;
use super::{Channel, Connection, Error, Output, Pool, Settings, config_file, relay};

/// Nothing is read or opened until it is used.
pub struct Remote {
    access: Arc<SshAccess>,
    client: Client,
    pool: Pool,
    current: Mutex<Option<Arc<Ways>>>,
    /// Reading the config runs a program, which a host that is merely down does not call for at every try.
    settings: Rest<Settings>,
}

/// What has been found to work.
struct Ways {
    connection: Connection,
    privilege: OnceCell<Privilege>,
    relays_docker: AtomicBool,
    relays_tcp: AtomicBool,
    /// Set by a failure, so that a mended config file or sudoers counts from the next use on.
    is_in_doubt: AtomicBool,
}

impl Remote {
    pub fn new(access: Arc<SshAccess>, client: Client, pool: Pool) -> Self {
        Self {
            access,
            client,
            settings: Rest::new(&pool.demands),
            pool,
            current: Mutex::default(),
        }
    }

    /// Has the next use log in afresh. A session keeps the groups and the view of files that it began with.
    pub async fn renew(&self) {
        if let Some(ways) = self.current.lock().await.take() {
            self.pool.retire(&ways.connection);
        }
    }

    /// Feeds `script` to `sh`, as root where that is possible and allowed.
    pub async fn run_script(&self, script: &[u8]) -> Result<Output, Error> {
        self.attempt(async |ways| {
            let privilege = self.privilege(ways).await?;
            let mut output = ways
                .connection
                .run(&shell_words::join(privilege.command(&["sh"])), script)
                .await?;
            if output.status != 0 && matches!(privilege, Privilege::User(_)) {
                ways.is_in_doubt.store(true, Relaxed);
                let how = privilege.describe(&ways.connection.settings().user);
                output.stderr =
                    [output.stderr.trim_ascii_end(), b"; it ran ", how.as_bytes()].concat();
            }
            Ok(output)
        })
        .await
    }

    /// Like [`Remote::run_script`], for a script that goes on. The channel is its output.
    pub async fn start_script(&self, script: &[u8]) -> Result<Channel, Error> {
        self.attempt(async |ways| {
            let shell = self.privilege(ways).await?.command(&["sh"]);
            let mut channel = ways.connection.start(&shell).await?;
            // If it has gone already, its output is at its end.
            let _ = channel.write_all(script).await;
            let _ = channel.shutdown().await;
            Ok(channel)
        })
        .await
    }

    /// Connects to Docker's `socket`: forwarded, or else through Docker's own client on the host.
    pub async fn open_docker(&self, socket: &str) -> Result<Channel, Error> {
        self.attempt(async |ways| {
            let settings = ways.connection.settings();
            let mut tried = Vec::new();
            if !ways.relays_docker.load(Relaxed) {
                match ways.connection.open_unix(socket).await {
                    Err(Error::ChannelRefused { cause, .. }) => {
                        tried.push(format!("forwarding {socket} as {}: {cause}", settings.user));
                    }
                    outcome => return outcome,
                }
            }
            let privilege = self.privilege(ways).await?;
            let channel = relay::docker(&ways.connection, socket, privilege)
                .await?
                .map_err(|cause| {
                    tried.push(format!(
                        "`docker system dial-stdio` {}: {cause}",
                        privilege.describe(&settings.user)
                    ));
                    self.pool.retire(&ways.connection);
                    Error::NoWayToDocker {
                        host: settings.host(),
                        tried,
                    }
                })?;
            ways.relays_docker.store(true, Relaxed);
            Ok(channel)
        })
        .await
    }

    /// Connects from the host to `address`: forwarded, or else through a command there.
    pub async fn open_tcp(&self, address: SocketAddr) -> Result<Channel, Error> {
        self.attempt(async |ways| {
            if !ways.relays_tcp.load(Relaxed) {
                match ways.connection.open_tcp(address).await {
                    Err(error) if error.is_prohibition() => ways.relays_tcp.store(true, Relaxed),
                    outcome => return outcome,
                }
            }
            let host = ways.connection.settings().host();
            relay::tcp(&ways.connection, address)
                .await?
                .map_err(|cause| {
                    if cause.contains("Connection refused") {
                        Error::PortClosed
                    } else {
                        Error::RelayFailed {
                            host,
                            address,
                            cause,
                        }
                    }
                })
        })
        .await
    }

    async fn privilege<'a>(&self, ways: &'a Ways) -> Result<&'a Privilege, Error> {
        ways.privilege
            .get_or_try_init(|| Privilege::find(&ways.connection, self.access.sudo))
            .await
    }

    async fn attempt<T>(
        &self,
        work: impl AsyncFnOnce(&Ways) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let ways = self.ways().await?;
        work(&ways).await.inspect_err(|error| {
            if error.needs_person() {
                self.settings.end();
            }
            // A port that nothing listens on is routine.
            if !matches!(
                error,
                Error::PortClosed | Error::ChannelRefused { .. } | Error::RelayFailed { .. }
            ) {
                ways.is_in_doubt.store(true, Relaxed);
            }
        })
    }

    async fn read_settings(&self) -> Result<Settings, Error> {
        // However many hosts are down, their configs are read once a second at most, taken together.
        let rest = Duration::from_secs(self.pool.size() as u64);
        if let Some(settings) = self.settings.get_for_at_least(rest) {
            return Ok(settings);
        }
        let (access, client) = (Arc::clone(&self.access), self.client.clone());
        let settings = tokio::task::spawn_blocking(move || config_file::resolve(&access, &client))
            .await
            .map_err(|error| Error::unreachable(&self.access.hostname, error))??;
        self.settings.begin(settings.clone());
        Ok(settings)
    }

    async fn ways(&self) -> Result<Arc<Ways>, Error> {
        let mut current = self.current.lock().await;
        if let Some(ways) = current
            .as_ref()
            .filter(|ways| !ways.is_in_doubt.load(Relaxed))
        {
            return Ok(Arc::clone(ways));
        }
        let settings = self.read_settings().await?;
        let ways = Ways {
            connection: self.pool.connection(settings),
            privilege: OnceCell::new(),
            relays_docker: false.into(),
            relays_tcp: false.into(),
            is_in_doubt: false.into(),
        };
        Ok(Arc::clone(current.insert(Arc::new(ways))))
    }
}
