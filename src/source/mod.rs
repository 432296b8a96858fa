//! Where manifests come from: a folder that is watched, or a Git repository that is polled. Either is read whole.

pub mod folder;
pub mod git;
pub mod inputs;
mod walk;
pub mod watch;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adm_controllers::model::diagnostic::Diagnostic;
use adm_controllers::spec::manifest::Files;
use adm_controllers::state::observed::git::{Fetched, Repository};

use self::git::{Checkouts, GitWatch};
use self::watch::FolderWatch;

/// A whole folder, or why it could not be read whole.
pub type Reading = Result<Files, Vec<Diagnostic>>;

/// What a source hands to the engine.
pub enum Offer {
    Folder(Reading),
    Git(Repository, Fetched, Arc<Checkouts>),
}

pub enum Source {
    Folder(Box<FolderWatch>),
    Git(Box<GitWatch>),
    /// What was read once from this folder stands for the whole run.
    Fixed(PathBuf, Files),
}

impl Source {
    /// Where relative paths in the manifests start. It is absolute.
    pub fn folder(&self) -> &Path {
        match self {
            Self::Folder(watch) => watch.folder(),
            Self::Git(watch) => watch.folder(),
            Self::Fixed(folder, _) => folder,
        }
    }

    /// Never waits for a network.
    pub async fn read(&mut self) -> Offer {
        match self {
            Self::Folder(watch) => Offer::Folder(watch.read().await),
            Self::Git(watch) => watch.latest(),
            Self::Fixed(_, files) => Offer::Folder(Ok(files.clone())),
        }
    }

    /// Gives nothing that is older than the call.
    pub async fn read_afresh(&mut self) -> Offer {
        match self {
            Self::Git(watch) => watch.fetch_now().await,
            Self::Folder(_) | Self::Fixed(..) => self.read().await,
        }
    }

    /// For the time as a standby. Nothing that was read before is offered afterwards.
    pub fn rest(&mut self) {
        if let Self::Git(watch) = self {
            watch.rest();
        }
    }

    /// Returns when it is worth reading again. Safe to cancel.
    pub async fn changed(&mut self) {
        match self {
            Self::Folder(watch) => watch.changed().await,
            Self::Git(watch) => watch.changed().await,
            Self::Fixed(..) => std::future::pending().await,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git(watch) => watch.fmt(f),
            Self::Folder(_) | Self::Fixed(..) => self.folder().display().fmt(f),
        }
    }
}
