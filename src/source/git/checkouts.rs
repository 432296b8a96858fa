//! The files of the commits in use, each in a folder that never changes, and one link to the manifests in force.
//!
//! Relative paths in the manifests start at that link, so a bad or unapproved commit cannot change what they mean.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use adm_controllers::model::names::CommitId;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::revision::Origin;
use tokio::sync::{Mutex, watch};

use super::command::Error;
use super::mirror::Mirror;

pub const LINK: &str = "manifests";
const TREES: &str = "commits";

pub struct Checkouts {
    root: PathBuf,
    link: PathBuf,
    /// `None` until the engine has said.
    in_use: watch::Sender<Option<InUse>>,
    /// The commit that was read last, which the engine may be about to admit. Held while folders come or go.
    newest: Mutex<Option<CommitId>>,
}

#[derive(Clone, PartialEq)]
struct InUse {
    applied: Option<Origin>,
    waiting: Option<Origin>,
}

impl Checkouts {
    pub(super) fn new(root: PathBuf) -> Self {
        Self {
            link: root.join(LINK),
            root,
            in_use: watch::Sender::new(None),
            newest: Mutex::new(None),
        }
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn link(&self) -> &Path {
        &self.link
    }

    fn tree(&self, commit: &CommitId) -> PathBuf {
        self.root.join(TREES).join(commit.as_str())
    }

    /// Only the operator's user may enter.
    pub(super) fn create(&self) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.root.join(TREES))?;
        fs::set_permissions(&self.root, PermissionsExt::from_mode(0o700))
    }

    pub(super) fn point_at(&self, folder: &Path) -> io::Result<()> {
        if fs::read_link(&self.link).is_ok_and(|target| target == folder) {
            return Ok(());
        }
        let next = self.link.with_extension("next");
        fs::remove_file(&next).ok();
        symlink(folder, &next)?;
        fs::rename(next, &self.link)
    }

    /// Moves the link at once, so that the engine's next job finds the files of the revision that it serves.
    pub fn follow(&self, ledger: &Ledger) {
        let waiting = ledger
            .proposal()
            .and_then(|proposal| proposal.origin.clone());
        let now = Some(InUse {
            applied: ledger.cluster.commits.applied.clone(),
            waiting,
        });
        if *self.in_use.borrow() != now {
            self.in_use.send_replace(now);
            // `tidy` tries again, and reports it.
            self.relink().ok();
        }
    }

    /// While the commit's files are missing the link dangles, since another commit's must not pass for them.
    fn relink(&self) -> io::Result<()> {
        let mut result = Ok(());
        // Under the channel's lock, since two tasks call this.
        self.in_use.send_if_modified(|in_use| {
            if let Some(Origin { commit, path, .. }) =
                in_use.as_ref().and_then(|in_use| in_use.applied.as_ref())
            {
                result = self.point_at(&Path::new(TREES).join(commit.as_str()).join(path));
            }
            false
        });
        result
    }

    /// Gives the folder that holds the commit's files.
    pub(super) async fn check_out_newest(&self, commit: &CommitId) -> Result<PathBuf, Error> {
        let mut newest = self.newest.lock().await;
        *newest = Some(commit.clone());
        self.check_out(commit).await
    }

    async fn check_out(&self, commit: &CommitId) -> Result<PathBuf, Error> {
        let tree = self.tree(commit);
        if !tree.exists() {
            let scratch = tempfile::tempdir_in(self.root.join(TREES))?;
            let files = scratch.path().join("files");
            let index = scratch.path().join("index");
            fs::create_dir(&files)?;
            Mirror::for_id(&self.root, commit.as_str())
                .check_out(commit, &files, &index)
                .await?;
            fs::rename(files, &tree)?;
        }
        Ok(tree)
    }

    /// Restores the commits in use that the mirror has, and removes all others.
    pub(super) async fn tidy(&self) -> Result<(), Error> {
        let newest = self.newest.lock().await;
        let Some(InUse { applied, waiting }) = self.in_use.borrow().clone() else {
            return Ok(());
        };
        let used: Vec<_> = applied
            .into_iter()
            .chain(waiting)
            .map(|origin| origin.commit)
            .collect();
        for commit in used.iter().filter(|commit| !self.tree(commit).exists()) {
            if Mirror::for_id(&self.root, commit.as_str())
                .commit(commit.as_str())
                .await?
                .is_some()
            {
                self.check_out(commit).await?;
            }
        }
        self.relink()?;
        let kept: Vec<_> = used
            .iter()
            .chain(&*newest)
            .map(|commit| self.tree(commit))
            .collect();
        for entry in fs::read_dir(self.root.join(TREES))?
            .flatten()
            .filter(|entry| !kept.contains(&entry.path()))
        {
            // Half a commit must never lie under its name.
            let doomed = tempfile::tempdir_in(self.root.join(TREES))?.keep();
            fs::rename(entry.path(), doomed.join("files"))?;
            tokio::fs::remove_dir_all(doomed).await?;
        }
        Ok(())
    }

    /// Tidies whenever other commits come into use, even while a fetch hangs. The next fetch reports what fails.
    pub(super) async fn keep_tidy(&self) {
        let mut in_use = self.in_use.subscribe();
        in_use.mark_changed();
        while in_use.changed().await.is_ok() {
            self.tidy().await.ok();
        }
    }
}
