//! Hands what the source holds to the engine, when it changes and when someone asks.

use tokio::sync::{mpsc, oneshot};

use super::Source;
use crate::engine::{Handle, Synced};

/// Asks for the source to be read again.
pub type SyncRequest = oneshot::Sender<Synced>;

/// Safe to cancel.
pub async fn feed(source: &mut Source, requests: &mut mpsc::Receiver<SyncRequest>, engine: &Handle) {
    loop {
        let request = tokio::select! {
            biased;
            Some(request) = requests.recv() => Some(request),
            () = source.changed() => None,
        };
        let reading = source.read().await;
        match request {
            Some(request) => drop(engine.sync(reading).await.map(|synced| request.send(synced))),
            None => engine.offer(reading),
        }
    }
}
