//! The state directory: the store, the writer's lock and the control socket.

use std::ffi::OsString;
use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Error, Sqlite, Store, Term};

const DATABASE: &str = "adm.db";
const LOCK: &str = "adm.lock";
const SOCKET: &str = "adm.sock";
const FOLDER: &str = "adm.folder";

#[derive(Clone, Debug)]
pub struct StateDirectory(PathBuf);

/// Held by the one process that may write. The kernel releases it however that process ends.
pub struct WriterLock {
    _file: File,
}

impl StateDirectory {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join(SOCKET)
    }

    pub fn create(&self) -> Result<(), Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(|cause| Error::unusable(&self.0, cause))
    }

    pub fn lock(&self) -> Result<WriterLock, Error> {
        self.create()?;
        let file = File::create(self.0.join(LOCK)).map_err(|cause| Error::unusable(&self.0, cause))?;
        match file.try_lock() {
            Ok(()) => Ok(WriterLock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(Error::Held(self.0.clone())),
            Err(TryLockError::Error(cause)) => Err(Error::unusable(&self.0, cause)),
        }
    }

    /// Refused at once while another operator leads.
    pub async fn open_to_write(&self, _lock: &WriterLock) -> Result<Arc<dyn Term>, Error> {
        Ok(Arc::new(Sqlite::open(&self.0.join(DATABASE))?))
    }

    /// `None` if no operator has ever run here. Nothing is created.
    pub fn open_to_read(&self) -> Result<Option<Arc<dyn Store>>, Error> {
        let path = self.0.join(DATABASE);
        let exists = path.try_exists().map_err(|cause| Error::unusable(&self.0, cause))?;
        Ok(exists.then(|| Sqlite::open(&path)).transpose()?.map(|store| Arc::new(store) as _))
    }

    /// Notes the manifests' folder, which commands need for the relative paths in them.
    pub fn remember_folder(&self, folder: &Path, _lock: &WriterLock) -> Result<(), Error> {
        std::fs::write(self.0.join(FOLDER), folder.as_os_str().as_bytes())
            .map_err(|cause| Error::unusable(&self.0, cause))
    }

    pub fn folder(&self) -> Option<PathBuf> {
        Some(OsString::from_vec(std::fs::read(self.0.join(FOLDER)).ok()?).into())
    }

    /// Removes the files that adm keeps here, and the directory if nothing else is in it.
    pub fn remove_files(&self) -> Result<(), Error> {
        let (log, index) = (format!("{DATABASE}-wal"), format!("{DATABASE}-shm"));
        for path in [DATABASE, &log, &index, SOCKET, FOLDER, LOCK].map(|name| self.0.join(name)) {
            if path.exists() {
                std::fs::remove_file(&path).map_err(|cause| Error::unusable(&path, cause))?;
            }
        }
        std::fs::remove_dir(&self.0).ok();
        Ok(())
    }
}
