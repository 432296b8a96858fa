//! Watches a folder. Events only wake a reading of the whole folder, and a timer covers lost ones.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use adm_controllers::model::diagnostic::{Code, Diagnostic, Position};
use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::walk::IGNORE_FILE;
use super::{Reading, folder};

/// The folder is read once it has been quiet for this long.
const QUIET: Duration = Duration::from_millis(200);
/// A folder that is never quiet is read this long after the first event.
const LONGEST_DEBOUNCE: Duration = Duration::from_secs(2);
/// Two readings this far apart must agree.
const CONFIRM: Duration = Duration::from_millis(20);
/// A file that was written to and never closed counts as finished after this long.
const LONGEST_WRITE: Duration = Duration::from_secs(60);

pub struct FolderWatch {
    folder: PathBuf,
    rescan: Duration,
    sender: mpsc::UnboundedSender<Event>,
    events: mpsc::UnboundedReceiver<Event>,
    watching: Option<(Identity, RecommendedWatcher)>,
    /// Manifests that were written to and not yet closed: what is there so far may well parse.
    open: BTreeMap<PathBuf, Instant>,
    /// When the first and the last event since the last reading came.
    first_and_last_event: Option<(Instant, Instant)>,
    last_read: Instant,
}

/// Where the folder's path leads, if anywhere.
type Identity = Option<(PathBuf, u64)>;

impl FolderWatch {
    /// `folder` is absolute. It need not exist yet.
    pub fn new(folder: PathBuf, rescan: Duration) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        Self {
            folder,
            rescan,
            sender,
            events,
            watching: None,
            open: BTreeMap::new(),
            first_and_last_event: None,
            last_read: Instant::now(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns when the folder is worth reading again. Safe to cancel.
    pub async fn changed(&mut self) {
        loop {
            let due = match self.first_and_last_event {
                Some((first, _)) if !self.open.is_empty() => first + LONGEST_DEBOUNCE,
                Some((first, last)) => (last + QUIET).min(first + LONGEST_DEBOUNCE),
                None => self.last_read + self.rescan,
            };
            tokio::select! {
                biased;
                () = sleep_until(due) => return,
                Some(event) = self.events.recv() => self.note(&event),
            }
        }
    }

    /// Reads the folder as it is now, unless it is being written.
    pub async fn read(&mut self) -> Reading {
        // Cleared before the watches are renewed, so that a folder replaced from here on wakes another reading.
        self.drain();
        self.first_and_last_event = None;
        self.follow_folder();
        let deadline = Instant::now() + LONGEST_DEBOUNCE;
        let mut reading = self.read_once().await;
        loop {
            self.last_read = Instant::now();
            sleep(CONFIRM).await;
            self.drain();
            // No event tells of the closing of a file that has left with its sub-folder.
            self.open.retain(|path, written| {
                written.elapsed() < LONGEST_WRITE && self.folder.join(path).exists()
            });
            // A file that is closed just after it was read may have been read in part.
            let were_closed = self.open.is_empty();
            let again = self.read_once().await;
            self.drain();
            if again == reading && were_closed && self.open.is_empty() {
                return reading;
            }
            if Instant::now() > deadline {
                let at = self
                    .open
                    .keys()
                    .next()
                    .map_or_else(Position::folder, |path| {
                        Position::start_of(&folder::file_name(path))
                    });
                let help = "let the program that writes it finish; adm then reads it again";
                return Err(vec![Diagnostic::error(
                    Code::HalfWritten,
                    &at,
                    "it is still being written",
                    help,
                )]);
            }
            reading = again;
        }
    }

    async fn read_once(&self) -> Reading {
        let folder = self.folder.clone();
        let task = tokio::task::spawn_blocking(move || folder::read(&folder));
        let interrupted = |cause: tokio::task::JoinError| {
            Diagnostic::error(
                Code::Unreadable,
                &Position::folder(),
                cause.to_string(),
                "adm reads it again",
            )
        };
        task.await.map_err(|cause| vec![interrupted(cause)])?
    }

    fn drain(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            self.note(&event);
        }
    }

    fn note(&mut self, event: &Event) {
        let now = Instant::now();
        let root = self
            .watching
            .as_ref()
            .and_then(|(identity, _)| identity.as_ref())
            .map_or(&self.folder, |(root, _)| root);
        let inside: Vec<_> = event
            .paths
            .iter()
            .filter_map(|path| path.strip_prefix(root).ok())
            .collect();
        for path in inside
            .iter()
            .filter(|path| folder::is_manifest(path) || path.ends_with(IGNORE_FILE))
        {
            match event.kind {
                // Only inotify reports the closing of a file.
                EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                    self.open.insert(path.into(), now);
                }
                EventKind::Modify(ModifyKind::Metadata(_)) => {}
                _ => drop(self.open.remove(*path)),
            }
        }
        if event.need_rescan() {
            self.open.clear();
        }
        let on_the_way = event.paths.iter().any(|path| {
            self.folder
                .iter()
                .any(|part| path.file_name() == Some(part))
        });
        if !inside.is_empty() || on_the_way || event.need_rescan() {
            self.first_and_last_event = Some((
                self.first_and_last_event.map_or(now, |(first, _)| first),
                now,
            ));
        }
    }

    /// Watches wherever the path now leads, and the folders in which it can be replaced or appear.
    fn follow_folder(&mut self) {
        let identity = self
            .folder
            .canonicalize()
            .and_then(|root| Ok((root.metadata()?.ino(), root)))
            .ok()
            .map(|(inode, root)| (root, inode));
        let sender = self.sender.clone();
        if self
            .watching
            .as_ref()
            .is_none_or(|(watched, _)| *watched != identity)
        {
            self.open.clear();
            let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
                if let Some(event) = event.ok().filter(is_change) {
                    sender.send(event).ok();
                }
            });
            self.watching = watcher.ok().map(|watcher| (identity.clone(), watcher));
        }
        let Some((_, watcher)) = &mut self.watching else {
            return;
        };
        let replaceable = self
            .folder
            .ancestors()
            .filter(|path| *path == self.folder || path.is_symlink());
        // An inode number may be reused, and notify can miss a new sub-folder, so the watches are always renewed.
        // A watch that cannot be set costs time only: the timed rescan covers it.
        for parent in replaceable.filter_map(|path| {
            path.ancestors()
                .skip(1)
                .find_map(|up| up.canonicalize().ok())
        }) {
            watcher.watch(&parent, RecursiveMode::NonRecursive).ok();
        }
        if let Some((root, _)) = &identity {
            watcher.watch(root, RecursiveMode::Recursive).ok();
        }
    }
}

/// adm's own readings must not wake it.
fn is_change(event: &Event) -> bool {
    !event.kind.is_access() || event.kind == EventKind::Access(AccessKind::Close(AccessMode::Write))
}
