//! Hands what the source holds to the engine, when it changes and when someone asks.

use tokio::sync::mpsc;

use crate::engine::Handle;
use crate::operator_state::SyncRequest;
use crate::source::Source;

/// Safe to cancel.
pub async fn feed(
    source: &mut Source,
    requests: &mut mpsc::Receiver<SyncRequest>,
    engine: &Handle,
) {
    loop {
        // Requests that have piled up share one reading.
        let mut asking = Vec::new();
        tokio::select! {
            biased;
            1.. = requests.recv_many(&mut asking, usize::MAX) => {}
            () = source.changed() => {}
        }
        let offer = if asking.is_empty() {
            source.read().await
        } else {
            source.read_afresh().await
        };
        if asking.iter().all(Option::is_none) {
            engine.offer(offer);
        } else if let Some(synced) = engine.sync(offer).await {
            asking
                .into_iter()
                .flatten()
                .for_each(|request| drop(request.send(synced.clone())));
        }
    }
}
