//! An operator's state directory, with no operator around it.

use std::sync::Arc;
use std::time::Duration;

use adm::source::folder;
use adm::store::{
    Candidate, Election, Error, Journal, Location, StateDirectory, Store, Term, Write, WriterLock,
};
use adm_controllers::model::time::Timestamp;
use adm_controllers::workflows::admission;
use tempfile::TempDir;

/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(60);
/// For a test in which no lease may run out, however slow the machine.
pub const LONG_LEASE: &str = "lease=10m";

pub struct Seat {
    pub state: StateDirectory,
    /// Of another directory, so that `copy` can lock this one.
    pub lock: WriterLock,
    pub candidate: Candidate,
    _temp: TempDir,
}

impl Seat {
    pub fn new(name: &str) -> Self {
        let temp = TempDir::new().unwrap();
        let state = StateDirectory::new(temp.path().join("state"));
        state.create().unwrap();
        let lock = StateDirectory::new(temp.path().join("other"))
            .lock()
            .unwrap();
        let candidate = Candidate::new(name.into(), Some(format!("https://{name}.example")));
        Self {
            state,
            lock,
            candidate,
            _temp: temp,
        }
    }

    pub async fn at(name: &str, location: &str) -> Self {
        let seat = Self::new(name);
        seat.choose(location).await.unwrap();
        seat
    }

    pub async fn choose(&self, location: &str) -> Result<(), Error> {
        self.state.choose_store(&parse(location), &self.lock).await
    }

    pub async fn try_election(&self) -> Result<Option<Arc<dyn Election>>, Error> {
        self.state
            .election(self.candidate.clone(), &self.lock)
            .await
    }

    pub async fn election(&self) -> Arc<dyn Election> {
        self.try_election().await.unwrap().unwrap()
    }

    pub async fn lead(&self) -> Arc<dyn Term> {
        soon(self.election().await.campaign()).await
    }

    pub async fn writer(&self) -> Result<Arc<dyn Term>, Error> {
        self.state.open_to_write(&self.lock).await
    }

    pub fn reader(&self) -> Arc<dyn Store> {
        self.state.open_to_read().unwrap().unwrap()
    }

    pub async fn found_cluster(&self) {
        let term = self.writer().await.unwrap();
        let (mut journal, mut ledger) = Journal::open(term.clone(), "ours".into()).await.unwrap();
        let files =
            folder::read(concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/three-hosts").as_ref());
        admission::admit(&mut ledger, files.unwrap(), Timestamp(1));
        assert!(ledger.revision.is_some());
        journal.save(&ledger, &[], None).await.unwrap();
        term.resign().await;
    }
}

pub fn parse(location: &str) -> Location {
    location.parse().unwrap()
}

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, work)
        .await
        .expect("it never happened")
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await
}

pub fn put(key: &str, expect: Option<i64>, value: &str) -> Write {
    Write {
        key: key.into(),
        expect,
        value: Some(value.into()),
    }
}

pub fn delete(key: &str, expect: Option<i64>) -> Write {
    Write {
        key: key.into(),
        expect,
        value: None,
    }
}

pub async fn contents(store: &dyn Store, prefix: &str) -> Vec<String> {
    store
        .list(prefix)
        .await
        .unwrap()
        .iter()
        .map(|entry| format!("{}={}", entry.key, entry.value))
        .collect()
}

/// Text that compresses little.
pub fn noise(length: usize) -> String {
    let block: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(1 << 16)
        .collect();
    block.repeat(length >> 16)
}

#[track_caller]
pub fn assert_says<T>(result: Result<T, Error>, words: &str) {
    let message = result.err().expect("it was not refused").to_string();
    assert!(message.contains(words), "`{words}` is not in: {message}");
}
