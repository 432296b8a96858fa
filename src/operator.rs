//! Puts an operator together: state, engine, watched folder and control socket.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::api;
use crate::engine::{Engine, Handle, Holder, Settings, Surroundings};
use crate::source::{Source, feed};
use crate::store::{self, Journal, StateDirectory, WriterLock};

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
    /// Nothing is touched on any host before `run`.
    pub async fn start(state: &StateDirectory, mut source: Source, resync: Duration) -> Result<Self> {
        let lock = state.lock()?;
        let (store, folder) = (state.open_to_write(&lock).await?, &source.folder().to_owned());
        let (journal, ledger) = Journal::open(store.clone(), random_uuid()).await?;
        state.remember_folder(folder, &lock)?;
        let listener =
            api::bind(state, &lock).with_context(|| format!("cannot listen on {}", state.socket().display()))?;

        let first = source.read().await;
        let last_status = store::read_snapshot(&*store).await?.map(|snapshot| snapshot.status).unwrap_or_default();
        let (holder, waits) = (Holder::of(state.path()), last_status.waits());
        let settings = Settings { resync, jitter_seed: fastrand::u64(..), holder, waits };
        let engine = Engine::new(Surroundings::real(folder), settings, journal, ledger, first);

        let (syncs, mut requests) = mpsc::channel(16);
        let serving = api::serve(listener, engine.handle(), store, syncs);
        let handle = engine.handle();
        let helpers = [
            tokio::spawn(async move { feed::feed(&mut source, &mut requests, &handle).await }),
            tokio::spawn(async { drop(serving.await) }),
        ];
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
