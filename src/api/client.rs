//! How commands learn of a cluster: from its operator, or from the store when none runs.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use adm_controllers::event::Event;
use adm_controllers::ledger::Ledger;
use adm_controllers::request::Request;
use anyhow::{Context, Result, anyhow, ensure};
use hyper::Method;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use super::{Asked, Listing, REQUESTS, SHUTDOWN, STATUS, SYNC, socket_path};
use crate::clock::{Clock, SystemClock};
use crate::engine::Synced;
use crate::http::{self, Stream};
use crate::operator::random_uuid;
use crate::snapshot::Snapshot;
use crate::source::folder;
use crate::store::{self, Journal, StateDirectory, Store};

const DEADLINE: Duration = Duration::from_secs(30);

pub struct Granted {
    pub event: Event,
    pub operator_running: bool,
}

pub struct Client {
    state: StateDirectory,
    http: http::Client,
}

impl Client {
    pub fn new(state: &StateDirectory) -> Self {
        let dialed = state.clone();
        let http = http::client(move |_| {
            let socket = socket_path(&dialed);
            async move {
                let (path, _directory) = socket?;
                Ok(Stream::new(UnixStream::connect(path).await?))
            }
        });
        Self { state: state.clone(), http }
    }

    /// `None` if no operator runs, or it went away in mid-call.
    async fn call<T: DeserializeOwned>(&self, method: Method, route: &str) -> Result<Option<T>> {
        self.send(method, route, Vec::new()).await
    }

    async fn send<T: DeserializeOwned>(&self, method: Method, route: &str, body: Vec<u8>) -> Result<Option<T>> {
        let (socket, url) = (self.state.socket(), format!("http://adm{route}"));
        let reply = tokio::time::timeout(DEADLINE, http::call(&self.http, method, &url, body.into())).await;
        let reply = match reply.with_context(|| format!("the operator at {} does not answer", socket.display()))? {
            Ok(reply) => reply,
            Err(error) => {
                let denied = http::causes(&*error)
                    .filter_map(|cause| cause.downcast_ref::<io::Error>())
                    .any(|cause| cause.kind() == ErrorKind::PermissionDenied);
                ensure!(!denied, "this user may not use {}", socket.display());
                return Ok(None);
            }
        };
        ensure!(reply.status().is_success(), "{}", String::from_utf8_lossy(reply.body()));
        Ok(Some(
            serde_json::from_slice(reply.body())
                .context("the operator's answer cannot be read; is it another version of adm?")?,
        ))
    }

    fn no_cluster(&self) -> anyhow::Error {
        anyhow!(
            "no cluster has its state in {}; start one with `adm serve -f DIR` or `adm playground up`, or pass `--state`",
            self.state.path().display()
        )
    }

    fn store(&self) -> Result<Arc<dyn Store>> {
        self.state.open_to_read()?.ok_or_else(|| self.no_cluster())
    }

    pub async fn live_status(&self) -> Result<Option<Snapshot>> {
        self.call(Method::GET, STATUS).await
    }

    pub async fn status(&self) -> Result<Snapshot> {
        let snapshot = match self.live_status().await? {
            Some(live) => live,
            None => Snapshot {
                operator_running: false,
                ..store::read_snapshot(&*self.store()?).await?.ok_or_else(|| self.no_cluster())?
            },
        };
        Ok(Snapshot { age_seconds: SystemClock.now().gap(snapshot.observed_at).as_secs(), ..snapshot })
    }

    pub async fn list<T: DeserializeOwned>(&self, listing: Listing) -> Result<Vec<T>> {
        match self.call(Method::GET, listing.route()).await? {
            Some(live) => Ok(live),
            None => Ok(serde_json::from_value(listing.read(&*self.store()?).await?)?),
        }
    }

    pub fn state(&self) -> &StateDirectory {
        &self.state
    }

    /// `None` if no operator has run yet.
    pub async fn ledger_if_any(&self) -> Result<Option<Ledger>> {
        let Some(store) = self.state.open_to_read()? else { return Ok(None) };
        Ok(store::read_ledger(&*store).await?)
    }

    pub async fn ledger(&self) -> Result<Ledger> {
        self.ledger_if_any().await?.ok_or_else(|| self.no_cluster())
    }

    /// Without an operator, what is granted is stored for the next one.
    pub async fn request(&self, request: Request) -> Result<Granted> {
        let by = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        let asked = Asked { request, by: by.unwrap_or("a user".into()) };
        if let Some(event) = self.send(Method::POST, REQUESTS, serde_json::to_vec(&asked)?).await? {
            return Ok(Granted { event, operator_running: true });
        }
        self.ledger().await?;
        let (lock, now) = (self.state.lock()?, SystemClock.now());
        let (mut journal, mut ledger) = Journal::open(self.state.open_to_write(&lock).await?, random_uuid()).await?;
        // The plan may be that of an edit which no operator has read yet.
        if let Request::Approve(plan) = &asked.request
            && !ledger.has_plan(plan)
            && let Some(Ok(files)) = self.state.folder().map(|path| folder::read(&path))
        {
            ledger.admit(files, now);
        }
        let event = ledger.grant(asked.request, &asked.by, now)?;
        journal.save(&ledger, std::slice::from_ref(&event), None).await?;
        Ok(Granted { event, operator_running: false })
    }

    /// Has the operator read its source again.
    pub async fn sync(&self) -> Result<Option<Synced>> {
        self.call(Method::POST, SYNC).await
    }

    pub async fn shut_down(&self) -> Result<()> {
        self.call::<()>(Method::POST, SHUTDOWN).await.map(drop)
    }
}
