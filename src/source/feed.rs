//! Hands what the source holds to the engine, when it changes and when someone asks.

use tokio::sync::{mpsc, oneshot};

use super::Source;
use crate::engine::{Handle, Synced};

/// Asks for the source to be read again.
pub type SyncRequest = oneshot::Sender<Synced>;

/// Safe to cancel.
pub async fn feed(source: &mut Source, requests: &mut mpsc::Receiver<SyncRequest>, engine: &Handle) {
    loop {
        // Requests that have piled up share one reading.
        let mut asking = Vec::new();
        tokio::select! {
            biased;
            1.. = requests.recv_many(&mut asking, usize::MAX) => {}
            () = source.changed() => {}
        }
        if asking.is_empty() {
            engine.offer(source.read().await);
        } else if let Some(synced) = engine.sync(source.read_afresh().await).await {
            asking.into_iter().for_each(|request| drop(request.send(synced.clone())));
        }
    }
}
