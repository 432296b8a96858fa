//! The kernel's calls on a file system of one directory.

use std::ffi::OsStr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, LockOwner, OpenFlags, Owner, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite, Request, TimeOrNow, WriteFlags,
};

use super::files::{File, Files, Permissions};
use crate::sdk::Volume;

const BLOCK: u32 = 4096;
const UNCACHED: &Duration = &Duration::ZERO;

const ROOT: FileAttr = FileAttr {
    ino: INodeNo::ROOT,
    size: 0,
    blocks: 0,
    atime: UNIX_EPOCH,
    mtime: UNIX_EPOCH,
    ctime: UNIX_EPOCH,
    crtime: UNIX_EPOCH,
    kind: FileType::Directory,
    perm: 0o777,
    nlink: 2,
    uid: 0,
    gid: 0,
    rdev: 0,
    flags: 0,
    blksize: BLOCK,
};

pub struct Root {
    volume: Arc<Volume>,
    bytes: u64,
    files: Mutex<Files>,
    permissions: Mutex<Permissions>,
}

impl Root {
    pub fn new(volume: Arc<Volume>, bytes: u64) -> Self {
        let permissions = Permissions {
            uid: 0,
            gid: 0,
            mode: ROOT.perm.into(),
        }
        .into();
        Self {
            volume,
            bytes,
            files: Mutex::default(),
            permissions,
        }
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap()
    }

    /// In the background, so that a silent datanode does not hang `stat` and `df` too.
    fn sync(&self, handle: FileHandle, reply: ReplyEmpty) {
        let (open, volume) = (self.files().opened(handle.0), self.volume.clone());
        thread::spawn(
            move || match open.and_then(|open| open.lock().unwrap().sync(&volume)) {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(error),
            },
        );
    }

    fn stat(&self, inode: INodeNo, new_size: Option<u64>, new_mode: Option<u32>, reply: ReplyAttr) {
        let set_mode = |permissions: &Mutex<Permissions>| {
            new_mode.inspect(|mode| permissions.lock().unwrap().mode = *mode)
        };
        if inode == INodeNo::ROOT {
            set_mode(&self.permissions);
            return reply.attr(UNCACHED, &with(&self.permissions, ROOT));
        }
        let resized = |file: Arc<File>| {
            set_mode(&file.permissions);
            new_size
                .map_or(Ok(()), |size| file.resize(size))
                .map(|()| file)
        };
        match self.files().file(inode.0).and_then(resized) {
            Ok(file) => reply.attr(UNCACHED, &attributes(&file)),
            Err(error) => reply.error(error),
        }
    }
}

fn attributes(file: &File) -> FileAttr {
    let (ino, size) = (INodeNo(file.inode), file.size() as u64);
    with(
        &file.permissions,
        FileAttr {
            ino,
            size,
            blocks: size.div_ceil(512),
            kind: FileType::RegularFile,
            nlink: 1,
            ..ROOT
        },
    )
}

/// The kernel enforces them only with `default_permissions`.
fn with(permissions: &Mutex<Permissions>, attributes: FileAttr) -> FileAttr {
    let Permissions { uid, gid, mode } = *permissions.lock().unwrap();
    FileAttr {
        uid,
        gid,
        perm: (mode & 0o7777) as u16,
        ..attributes
    }
}

impl Filesystem for Root {
    fn lookup(&self, _: &Request, _: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.files().names.get(name) {
            Some(file) => reply.entry(UNCACHED, &attributes(file), Generation(0)),
            None => reply.error(Errno::ENOENT),
        }
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.stat(inode, None, None, reply);
    }

    fn setattr(
        &self,
        _: &Request,
        inode: INodeNo,
        mode: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        size: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        self.stat(inode, size, mode, reply);
    }

    fn create(
        &self,
        request: &Request,
        _: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        _: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let file = self.files().create(name);
        *file.permissions.lock().unwrap() = Permissions {
            uid: request.uid().unwrap_or(0),
            gid: request.gid().unwrap_or(0),
            mode: mode & !umask,
        };
        let handle = FileHandle(self.files().open(file.clone()));
        reply.created(
            UNCACHED,
            &attributes(&file),
            Generation(0),
            handle,
            FopenFlags::empty(),
        );
    }

    fn unlink(&self, _: &Request, _: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        match self.files().names.remove(name) {
            Some(_) => reply.ok(),
            None => reply.error(Errno::ENOENT),
        }
    }

    fn open(&self, _: &Request, inode: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        let mut files = self.files();
        match files.file(inode.0) {
            Ok(file) => reply.opened(FileHandle(files.open(file)), FopenFlags::empty()),
            Err(error) => reply.error(error),
        }
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.files().file(inode.0) {
            Ok(file) => {
                let content = file.content.lock().unwrap();
                let rest = content.get(offset as usize..).unwrap_or_default();
                reply.data(&rest[..rest.len().min(size as usize)]);
            }
            Err(error) => reply.error(error),
        }
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let open = self.files().opened(handle.0);
        match open.and_then(|open| open.lock().unwrap().write(offset, data)) {
            Ok(()) => reply.written(data.len() as u32),
            Err(error) => reply.error(error),
        }
    }

    fn flush(&self, _: &Request, _: INodeNo, handle: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        self.sync(handle, reply);
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        self.sync(handle, reply);
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.files().close(handle.0);
        reply.ok();
    }

    /// Inodes serve as offsets, so that an unlink during a listing hides no other name.
    fn readdir(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let files = self.files();
        let mut entries = Vec::from_iter(files.names.iter().map(|(name, file)| (file.inode, name)));
        entries.sort();
        for (inode, name) in entries.into_iter().filter(|(inode, _)| *inode > offset) {
            let is_full = reply.add(INodeNo(inode), inode, FileType::RegularFile, name);
            if is_full {
                break;
            }
        }
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let blocks = self.bytes / u64::from(BLOCK);
        reply.statfs(
            blocks,
            blocks,
            blocks,
            1,
            i64::MAX as u64 - 1,
            BLOCK,
            256,
            BLOCK,
        );
    }
}
