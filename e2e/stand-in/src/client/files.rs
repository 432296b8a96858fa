//! The files of a mount. They live in memory, and what is new in them goes to the datanodes at each sync.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, Mutex};

use fuser::{Errno, INodeNo};

use crate::sdk::Volume;
use crate::units::GIB;

#[derive(Clone, Copy, Default)]
pub struct Permissions {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

pub struct File {
    pub inode: u64,
    /// On the datanodes.
    object: u64,
    pub content: Mutex<Vec<u8>>,
    pub permissions: Mutex<Permissions>,
}

impl File {
    pub fn size(&self) -> usize {
        self.content.lock().unwrap().len()
    }

    pub fn resize(&self, size: u64) -> Result<(), Errno> {
        checked_size(size).map(|size| self.content.lock().unwrap().resize(size, 0))
    }
}

/// A file must fit in memory.
fn checked_size(size: u64) -> Result<usize, Errno> {
    if size > GIB {
        Err(Errno::EFBIG)
    } else {
        Ok(size as usize)
    }
}

pub struct OpenFile {
    file: Arc<File>,
    unsynced: Vec<u8>,
    /// From before the first write that is not synced.
    synced_size: usize,
    /// Once a sync has failed, nothing more can be written.
    is_broken: bool,
}

impl OpenFile {
    pub fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), Errno> {
        if self.is_broken {
            return Err(Errno::EIO);
        }
        let end = checked_size(offset.saturating_add(data.len() as u64))?;
        let mut content = self.file.content.lock().unwrap();
        if self.unsynced.is_empty() {
            self.synced_size = content.len();
        }
        if content.len() < end {
            content.resize(end, 0);
        }
        content[end - data.len()..end].copy_from_slice(data);
        self.unsynced.extend(data);
        Ok(())
    }

    /// A failure loses what was appended since the last success.
    pub fn sync(&mut self, volume: &Volume) -> Result<(), Errno> {
        let data = std::mem::take(&mut self.unsynced);
        if !data.is_empty() && volume.write(self.file.object, &data).is_err() {
            self.is_broken = true;
            self.file.content.lock().unwrap().truncate(self.synced_size);
        }
        if self.is_broken {
            Err(Errno::EIO)
        } else {
            Ok(())
        }
    }
}

#[derive(Default)]
pub struct Files {
    /// Inodes and handles draw from one counter.
    numbers_used: u64,
    pub names: BTreeMap<OsString, Arc<File>>,
    /// By handle. A file outlives its name while it is open.
    open: BTreeMap<u64, (Arc<File>, Arc<Mutex<OpenFile>>)>,
}

impl Files {
    fn next_number(&mut self) -> u64 {
        self.numbers_used += 1;
        INodeNo::ROOT.0 + self.numbers_used
    }

    pub fn create(&mut self, name: &OsStr) -> Arc<File> {
        let file = File {
            inode: self.next_number(),
            object: fastrand::u64(..),
            content: Mutex::default(),
            permissions: Mutex::default(),
        };
        self.names
            .entry(name.to_owned())
            .or_insert(Arc::new(file))
            .clone()
    }

    pub fn file(&self, inode: u64) -> Result<Arc<File>, Errno> {
        let mut files = self
            .names
            .values()
            .chain(self.open.values().map(|(file, _)| file));
        files
            .find(|file| file.inode == inode)
            .cloned()
            .ok_or(Errno::ENOENT)
    }

    /// Returns the handle.
    pub fn open(&mut self, file: Arc<File>) -> u64 {
        let handle = self.next_number();
        let open = OpenFile {
            file: file.clone(),
            unsynced: Vec::new(),
            synced_size: 0,
            is_broken: false,
        };
        self.open.insert(handle, (file, Arc::new(Mutex::new(open))));
        handle
    }

    pub fn opened(&self, handle: u64) -> Result<Arc<Mutex<OpenFile>>, Errno> {
        self.open
            .get(&handle)
            .map(|(_, open)| open.clone())
            .ok_or(Errno::EBADF)
    }

    pub fn close(&mut self, handle: u64) {
        self.open.remove(&handle);
    }
}
