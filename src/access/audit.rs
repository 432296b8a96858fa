//! The audit log: lines of JSON in the state directory, which a standby can write too.
//!
//! What has changed nothing has files of its own, so that no flood of that can push a change out of the log.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use adm_controllers::model::names::UserName;
use adm_controllers::model::time::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::own_user;
use crate::clock::{Clock, SystemClock};
use crate::store::StateDirectory;

/// A fuller file is put aside, in place of the one before it.
const FILE_BYTES: u64 = 16 << 20;
const FIELD_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = AuditResult)]
pub enum Outcome {
    Done,
    /// It was allowed, and could not be done.
    Failed,
    Refused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = AuditEntry)]
pub struct Entry {
    pub at: Timestamp,
    /// `None` if the caller is not known.
    pub user: Option<UserName>,
    /// The proxy user who acted for `user`.
    pub via: Option<UserName>,
    pub from: String,
    pub action: String,
    pub target: String,
    pub result: Outcome,
    pub message: String,
    /// It changes nothing even when it is done. This chooses its file, and is not stored.
    #[serde(skip)]
    pub is_inert: bool,
}

impl Entry {
    /// It counts as refused until it is told otherwise.
    pub fn new(from: impl ToString, action: impl ToString) -> Self {
        Self {
            at: SystemClock.now(),
            user: None,
            via: None,
            from: from.to_string(),
            action: action.to_string(),
            target: "cluster".into(),
            result: Outcome::Refused,
            message: String::new(),
            is_inert: false,
        }
    }

    fn is_change(&self) -> bool {
        self.result == Outcome::Done && !self.is_inert
    }

    /// Of a command that works on the state itself.
    pub fn of_command(action: impl ToString, result: Result<&str, &anyhow::Error>) -> Self {
        let (result, message) = result.map_or_else(
            |error| (Outcome::Failed, format!("{error:#}")),
            |text| (Outcome::Done, text.into()),
        );
        Self {
            user: Some(own_user()),
            result,
            message,
            ..Self::new(format!("pid {}", std::process::id()), action)
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = AuditQuery)]
pub struct Query {
    pub user: Option<UserName>,
    pub refused: bool,
    /// The newest this many.
    pub limit: usize,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            user: None,
            refused: false,
            limit: 200,
        }
    }
}

#[derive(Clone, Debug)]
pub struct AuditLog(PathBuf);

impl AuditLog {
    pub fn of(state: &StateDirectory) -> Self {
        Self(state.path().join("audit"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The current file, and the one before it.
    fn files(&self, changes: bool) -> [PathBuf; 2] {
        let name = if changes { "changes" } else { "attempts" };
        [format!("{name}.jsonl"), format!("{name}.1.jsonl")].map(|name| self.0.join(name))
    }

    /// What was done cannot be undone for want of a record, so the entry then goes to stderr.
    pub async fn record(&self, mut entry: Entry) {
        for text in [&mut entry.action, &mut entry.target, &mut entry.message] {
            *text = text[..text.floor_char_boundary(FIELD_BYTES)].replace(char::is_control, " ");
        }
        let log = self.clone();
        let line = format!("{}\n", serde_json::json!(entry));
        let write = move || {
            if let Err(cause) = log.append(&line, entry.is_change()) {
                let (path, line) = (log.0.display(), line.trim_end());
                tracing::error!("cannot write to {path}: {cause}: {line}");
            }
        };
        tokio::task::spawn_blocking(write).await.ok();
    }

    fn append(&self, line: &str, is_change: bool) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)?;
        let (directory, [current, earlier]) = (File::open(&self.0)?, self.files(is_change));
        directory.lock()?;
        if current
            .metadata()
            .is_ok_and(|file| file.len() >= FILE_BYTES)
        {
            fs::rename(&current, earlier)?;
        }
        let mut file = File::options()
            .create(true)
            .read(true)
            .append(true)
            .mode(0o600)
            .open(current)?;
        // Root may be at work in the state of another user's operator.
        fchown(&file, Some(directory.metadata()?.uid()), None).ok();
        // A full disk or a power cut may have left half a line, which must not swallow this one.
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        file.write_all(
            [if last == [b'\n'] { "" } else { "\n" }, line]
                .concat()
                .as_bytes(),
        )?;
        directory.unlock()?;
        if is_change { file.sync_data() } else { Ok(()) }
    }

    /// Oldest first.
    pub fn read(&self, query: &Query) -> io::Result<Vec<Entry>> {
        let is_wanted = |entry: &Entry| {
            (query.user.is_none() || query.user == entry.user || query.user == entry.via)
                && (!query.refused || entry.result == Outcome::Refused)
        };
        let mut entries = Vec::new();
        for path in [self.files(true), self.files(false)].concat() {
            let bytes = match fs::read(path) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
                read => read?,
            };
            let lines = bytes
                .rsplit(|byte| *byte == b'\n')
                .flat_map(serde_json::from_slice);
            entries.extend(lines.filter(is_wanted).take(query.limit));
        }
        entries.reverse();
        entries.sort_by_key(|entry| entry.at);
        Ok(entries.split_off(entries.len().saturating_sub(query.limit)))
    }
}
