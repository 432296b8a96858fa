//! Shares this machine among labs. A slot's number decides a lab's subnet, link, cgroups and
//! directory, and a file lock says that the slot's owner is alive.

use std::fs::{self, File, TryLockError};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use crate::command::{Run, command};

/// On disk rather than in /tmp, which may be a tmpfs too small for a writable datanode.
const ROOT: &str = "/var/tmp/adm-lab";
const CGROUP_ROOT: &str = "/sys/fs/cgroup";

pub(crate) struct Slot {
    number: u8,
    dir: PathBuf,
    _lock: File,
}

impl Slot {
    /// Clears away what dead owners left, then takes the first slot whose subnet is unused.
    pub fn claim() -> Self {
        fs::create_dir_all(ROOT).unwrap_or_else(|error| panic!("cannot create {ROOT}: {error}"));
        let used = (1..=u8::MAX).filter(|&number| dir_of(number).exists());
        used.filter_map(Self::lock).for_each(drop);

        let slot = (1..=u8::MAX)
            .filter_map(Self::lock)
            .find(Self::subnet_is_unused)
            .expect("no /24 in 10.78.0.0/16 is free for a lab");
        slot.clear();
        fs::create_dir(&slot.dir).expect("creating the lab's directory");
        slot
    }

    fn lock(number: u8) -> Option<Self> {
        let dir = dir_of(number);
        let lock = File::create(dir.with_extension("lock"))
            .unwrap_or_else(|error| panic!("cannot write in {ROOT}; a lab needs root: {error}"));
        match lock.try_lock() {
            Ok(()) => Some(Self {
                number,
                dir,
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Error(error)) => panic!("cannot lock a file in {ROOT}: {error}"),
        }
    }

    fn subnet_is_unused(&self) -> bool {
        let subnet = format!("{}/24", self.address(0));
        ["root", "match"].iter().all(|relation| {
            let routes = command("ip", &["-4", "route", "show", relation, &subnet]).run();
            routes.lines().all(|route| route.starts_with("default"))
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn address(&self, last_octet: u8) -> Ipv4Addr {
        Ipv4Addr::new(10, 78, self.number, last_octet)
    }

    /// The name of this machine's link to the lab.
    pub fn link(&self) -> String {
        format!("adm-lab{}", self.number)
    }

    /// Begins the name of each of the lab's cgroups.
    pub fn cgroup_prefix(&self) -> String {
        format!("adm-lab{}-", self.number)
    }

    /// Best effort, as it also runs during a panic; the next claim tries again.
    fn clear(&self) {
        let _ = command("ip", &["link", "delete", &self.link()]).try_run();
        // Version 2 has one hierarchy at the root; version 1 has one in each directory below it.
        let root = Path::new(CGROUP_ROOT);
        let prefix = self.cgroup_prefix();
        for hierarchy in subdirectories(root).chain([root.to_owned()]) {
            for cgroup in subdirectories(&hierarchy) {
                let name = cgroup.file_name().unwrap_or_default().to_string_lossy();
                if name.starts_with(&prefix) {
                    remove_cgroup(&cgroup);
                }
            }
        }
        // A host's mounts, FUSE included, ended with its namespaces. Immutable flags are on the disk.
        if fs::remove_dir_all(&self.dir).is_err() && self.dir.exists() {
            let _ = command("chattr", &["-R", "-f", "-i"])
                .arg(&self.dir)
                .try_run();
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.clear();
    }
}

fn dir_of(number: u8) -> PathBuf {
    Path::new(ROOT).join(number.to_string())
}

fn subdirectories(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

fn remove_cgroup(cgroup: &Path) {
    subdirectories(cgroup).for_each(|child| remove_cgroup(&child));
    // In version 1, the processes of a paused container do not die until they are thawed.
    let _ = fs::write(cgroup.join("freezer.state"), "THAWED");
    let _ = fs::remove_dir(cgroup);
}
