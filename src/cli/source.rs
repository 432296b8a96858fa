//! The flags that tell `adm serve` where the manifests are.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::Folder;
use crate::source::Source;
use crate::source::watch::FolderWatch;
use crate::store::StateDirectory;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: Folder,
}

impl Arguments {
    /// Reads and writes nothing yet.
    pub fn open(self, _state: &StateDirectory, resync: Duration) -> Result<Source> {
        Ok(Source::Folder(Box::new(FolderWatch::new(self.folder.path, resync))))
    }
}
