//! Counts the open connections, and makes room among them.

use std::sync::{Arc, Weak};

use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::listener::Peer;
use crate::api::Endpoint;

const CONNECTIONS_OF_A_PEER: usize = 32;
/// For each socket of the user API. The admin endpoint has no such limit, since strangers could use it up.
const CONNECTIONS: usize = 256;

/// A connection counts for as long as this lives.
pub struct Seat {
    pub peer: Peer,
    /// Each request holds a read guard while it is answered.
    pub requests: RwLock<()>,
    pub evicted: CancellationToken,
}

/// Oldest first.
#[derive(Default)]
pub struct Census(Vec<Weak<Seat>>);

impl Census {
    /// At a limit, the oldest idle connection gives way: all users of a machine are one peer, and a few silent ones
    /// must not shut out its health checks. `None` if all are busy.
    pub fn admit(&mut self, peer: Peer, endpoint: Endpoint) -> Option<Arc<Seat>> {
        self.0.retain(|seat| {
            seat.upgrade()
                .is_some_and(|seat| !seat.evicted.is_cancelled())
        });
        let all: Vec<_> = self.0.iter().filter_map(Weak::upgrade).collect();
        let is_peer_full =
            all.iter().filter(|seat| seat.peer == peer).count() >= CONNECTIONS_OF_A_PEER;
        if is_peer_full || endpoint == Endpoint::User && all.len() >= CONNECTIONS {
            let mut rivals = all.iter().filter(|seat| !is_peer_full || seat.peer == peer);
            rivals
                .find(|seat| seat.requests.try_write().is_ok())?
                .evicted
                .cancel();
        }
        let seat = Arc::new(Seat {
            peer,
            requests: RwLock::new(()),
            evicted: CancellationToken::new(),
        });
        self.0.push(Arc::downgrade(&seat));
        Some(seat)
    }
}
