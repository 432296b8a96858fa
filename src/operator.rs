//! Puts an operator together: state, engine, watched folder and control socket.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{self, SyncRequest};
use crate::engine::{Engine, Handle, Holder, Settings, Surroundings};
use crate::source::Reading;
use crate::source::watch::FolderWatch;
use crate::store::{self, Journal, StateDirectory, WriterLock};

pub enum Source {
    Watched,
    /// What was read once stands for the whole run.
    Fixed(Reading),
}

pub struct Operator {
    engine: Engine,
    state: StateDirectory,
    _helpers: [AbortOnDropHandle<()>; 2],
    _lock: WriterLock,
}

pub fn random_uuid() -> adm_controllers::names::ClusterUuid {
    uuid::Uuid::new_v4().to_string().into()
}

impl Operator {
    /// `folder` is absolute. Nothing is touched on any host before `run`.
    pub async fn start(state: &StateDirectory, folder: &Path, source: Source, resync: Duration) -> Result<Self> {
        let lock = state.lock()?;
        let store = state.open_to_write(&lock)?;
        let (journal, ledger) = Journal::open(store.clone(), random_uuid()).await?;
        state.remember_folder(folder, &lock)?;
        let listener =
            api::bind(state, &lock).with_context(|| format!("cannot listen on {}", state.socket().display()))?;

        let mut watch = FolderWatch::new(PathBuf::from(folder), resync);
        let first = match &source {
            Source::Watched => watch.read().await,
            Source::Fixed(reading) => reading.clone(),
        };
        let last_status = store::read_snapshot(&*store).await?.map(|snapshot| snapshot.status).unwrap_or_default();
        let (holder, waits) = (Holder::of(state.path()), last_status.waits());
        let settings = Settings { resync, jitter_seed: fastrand::u64(..), holder, waits };
        let engine = Engine::new(Surroundings::real(folder), settings, journal, ledger, first);

        let (syncs, requests) = mpsc::channel(16);
        let serving = api::serve(listener, engine.handle(), store, syncs);
        let helpers =
            [tokio::spawn(feed(source, watch, requests, engine.handle())), tokio::spawn(async { drop(serving.await) })];
        Ok(Self { engine, state: state.clone(), _helpers: helpers.map(AbortOnDropHandle::new), _lock: lock })
    }

    pub fn handle(&self) -> Handle {
        self.engine.handle()
    }

    /// Returns once the handle's `stop` is cancelled and the steps under way have ended.
    pub async fn run(self) -> Result<()> {
        let result = self.engine.run().await;
        std::fs::remove_file(self.state.socket()).ok();
        Ok(result?)
    }
}

async fn feed(source: Source, mut watch: FolderWatch, mut requests: mpsc::Receiver<SyncRequest>, engine: Handle) {
    loop {
        let request = tokio::select! {
            biased;
            Some(request) = requests.recv() => Some(request),
            () = watch.changed(), if matches!(source, Source::Watched) => None,
            else => return,
        };
        let reading = match &source {
            Source::Watched => watch.read().await,
            Source::Fixed(reading) => reading.clone(),
        };
        match request {
            Some(request) => drop(engine.sync(reading).await.map(|synced| request.send(synced))),
            None => engine.offer(reading),
        }
    }
}
