//! Where manifests come from: a folder, read whole and watched.

pub mod feed;
pub mod folder;
pub mod inputs;
pub mod watch;

use std::fmt;
use std::path::{Path, PathBuf};

use adm_controllers::diagnostic::Diagnostic;
use adm_controllers::manifest::Files;

use self::watch::FolderWatch;

/// The whole source, or why it could not be read whole.
pub type Reading = Result<Files, Vec<Diagnostic>>;

pub enum Source {
    Folder(Box<FolderWatch>),
    /// What was read once from this folder stands for the whole run.
    Fixed(PathBuf, Files),
}

impl Source {
    /// Where relative paths in the manifests start. It is absolute.
    pub fn folder(&self) -> &Path {
        match self {
            Self::Folder(watch) => watch.folder(),
            Self::Fixed(folder, _) => folder,
        }
    }

    pub async fn read(&mut self) -> Reading {
        match self {
            Self::Folder(watch) => watch.read().await,
            Self::Fixed(_, files) => Ok(files.clone()),
        }
    }

    /// Returns when it is worth reading again. Safe to cancel.
    pub async fn changed(&mut self) {
        match self {
            Self::Folder(watch) => watch.changed().await,
            Self::Fixed(..) => std::future::pending().await,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder().display().fmt(f)
    }
}
