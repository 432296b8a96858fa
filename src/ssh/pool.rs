//! What the connections of one program share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::sync::Semaphore;

use super::connect::Endpoint;
use super::connection::Shared;
use super::rest::{Demands, Rest};
use super::{Connection, Settings};

/// Logins under way to one sshd. Stock MaxStartups drops some from 10 on, and others log in too.
const CONCURRENT_LOGINS: usize = 4;

/// It keeps no connection open by itself.
#[derive(Clone, Debug, Default)]
pub struct Pool {
    connections: Arc<Mutex<HashMap<Settings, Weak<Shared>>>>,
    pub(super) demands: Demands,
}

impl Pool {
    /// Has the next use read the config and log in again, however recently that failed.
    pub fn forget_failures(&self) {
        self.demands.add();
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Settings, Weak<Shared>>> {
        self.connections
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn size(&self) -> usize {
        self.known().len()
    }

    /// Hands it out no more. Those who use it may go on.
    pub(super) fn retire(&self, connection: &Connection) {
        let mut known = self.known();
        known.retain(|_, shared| shared.as_ptr() != Arc::as_ptr(&connection.0));
    }

    /// Equal settings give the same connection, so all hosts behind a jump host use one to it.
    pub fn connection(&self, settings: Settings) -> Connection {
        let jump = settings
            .jump
            .as_deref()
            .map(|jump| self.connection(jump.clone()));
        let mut known = self.known();
        if let Some(shared) = known.get(&settings).and_then(Weak::upgrade) {
            return Connection(shared);
        }
        known.retain(|_, shared| shared.strong_count() > 0);
        let same_sshd = known
            .iter()
            .filter(|(other, _)| sshd(other) == sshd(&settings));
        let logins = same_sshd
            .filter_map(|(_, shared)| shared.upgrade())
            .next()
            .map_or_else(
                || Arc::new(Semaphore::new(CONCURRENT_LOGINS)),
                |shared| Arc::clone(&shared.endpoint.logins),
            );
        let connection = Connection::to(Endpoint {
            settings: settings.clone(),
            jump,
            logins,
            refusal: Rest::new(&self.demands),
        });
        known.insert(settings, Arc::downgrade(&connection.0));
        connection
    }
}

fn sshd(settings: &Settings) -> (&str, u16) {
    (&settings.hostname, settings.port)
}
