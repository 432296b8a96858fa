//! The operator's side of the control socket.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use tokio::net::UnixListener;
use tokio::sync::{mpsc, oneshot};

use super::{Asked, Listing, REQUESTS, SHUTDOWN, STATUS, SYNC, socket_path};
use crate::engine::Handle;
use crate::snapshot::Snapshot;
use crate::source::feed::SyncRequest;
use crate::store::{StateDirectory, Store, WriterLock};

/// Holding the lock proves that a socket which is already there is a dead operator's.
pub fn bind(state: &StateDirectory, _lock: &WriterLock) -> io::Result<UnixListener> {
    std::fs::remove_file(state.socket()).ok();
    let (path, _directory) = socket_path(state)?;
    let listener = UnixListener::bind(path)?;
    std::fs::set_permissions(state.socket(), PermissionsExt::from_mode(0o600))?;
    Ok(listener)
}

pub async fn serve(
    listener: UnixListener,
    engine: Handle,
    store: Arc<dyn Store>,
    syncs: mpsc::Sender<SyncRequest>,
) -> io::Result<()> {
    let (snapshots, stop) = (engine.snapshots.clone(), engine.stop.clone());
    let request = async move |Json(Asked { request, by })| match engine.request(request, by).await {
        Some(verdict) => verdict.map(Json).map_err(|refusal| (StatusCode::CONFLICT, refusal.to_string())),
        None => Err((StatusCode::SERVICE_UNAVAILABLE, "the operator is stopping".into())),
    };
    let status = move || std::future::ready(Json(Snapshot::clone(&snapshots.borrow())));
    let sync = async move || {
        let (request, synced) = oneshot::channel();
        syncs.send(request).await.ok();
        synced.await.map(Json).map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "the operator is stopping"))
    };
    let shutdown = async move || {
        stop.cancel();
        Json(())
    };
    let mut router = Router::new()
        .route(STATUS, get(status))
        .route(SYNC, post(sync))
        .route(REQUESTS, post(request))
        .route(SHUTDOWN, post(shutdown));
    for listing in Listing::ALL {
        let store = store.clone();
        let list = async move || {
            listing
                .read(&*store)
                .await
                .map(Json)
                .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
        };
        router = router.route(listing.route(), get(list));
    }
    axum::serve(listener, router).await
}
