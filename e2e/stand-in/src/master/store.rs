//! What a master keeps on disk: its vote in `walDir` and its newest entry in `storeDir`.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::settings::Settings;
use crate::{files, log};

/// The field order is raft's order of how up to date a log is.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub term: u64,
    pub index: u64,
}

/// Holds the whole state, so the newest entry can stand for the whole log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub position: Position,
    pub cluster: Arc<Cluster>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Ballot {
    pub term: u64,
    pub voted_for: Option<u64>,
}

pub struct Store {
    ballot: Ballot,
    entry: Entry,
    ballot_file: PathBuf,
    entry_file: PathBuf,
}

impl Store {
    pub fn open(settings: &Settings) -> Result<Self, String> {
        const MANIFEST: &str = "MANIFEST-000001";
        let group_dir = settings.wal_dir.join("1");
        files::create_dir(&group_dir)?;
        files::create_dir(&settings.store_dir)?;
        // As RocksDB does, which is how an operator tells a used store from an empty one.
        let current = settings.store_dir.join("CURRENT");
        files::write(&current, format!("{MANIFEST}\n").as_bytes())?;

        let ballot_file = group_dir.join("META");
        let entry_file = settings.store_dir.join(MANIFEST);
        let entry: Entry = files::read_json(&entry_file)?.unwrap_or_default();
        let mut ballot: Ballot = files::read_json(&ballot_file)?.unwrap_or_default();
        ballot.term = ballot.term.max(entry.position.term);
        files::write_json(&ballot_file, &ballot)?;
        Ok(Self {
            ballot,
            entry,
            ballot_file,
            entry_file,
        })
    }

    pub fn ballot(&self) -> Ballot {
        self.ballot
    }

    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    pub fn set_ballot(&mut self, term: u64, voted_for: Option<u64>) {
        self.ballot = Ballot { term, voted_for };
        survive_only(files::write_json(&self.ballot_file, &self.ballot));
    }

    pub fn set_entry(&mut self, entry: Entry) {
        self.entry = entry;
        survive_only(files::write_json(&self.entry_file, &self.entry));
    }
}

/// A member that cannot remember its promises must not go on.
fn survive_only(written: Result<(), String>) {
    if let Err(problem) = written {
        log::output(&format!("panic: {problem}"));
        std::process::exit(2);
    }
}
