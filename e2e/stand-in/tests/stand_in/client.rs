//! The FUSE client, which needs root.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rustix::fs::statvfs;
use rustix::io::Errno;
use serde_json::json;

use crate::harness::{Cluster, wait_for};

struct Mount(PathBuf);

impl Mount {
    fn await_at(dir: PathBuf) -> Self {
        let line = format!("cubefs-vol1 {} fuse.cubefs rw,", dir.display());
        wait_for("the mount", || fs::read_to_string("/proc/self/mounts").unwrap().contains(&line));
        Self(dir)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("fusermount").arg("-uz").arg(&self.0).status();
    }
}

#[test]
fn a_client_mounts_an_empty_directory_and_leaves_it_dead_when_stopped() {
    let cluster = Cluster::start(1);
    let mut client = cluster.site.client().started();
    assert_eq!(client.exit_code(), 1);
    cluster.create_volume();
    assert_eq!(cluster.site.client().with("owner", json!("other")).started().exit_code(), 1);

    client.restart();
    let mount = Mount::await_at(client.path("mnt"));
    assert_eq!(client.list("mnt"), [""; 0]);
    assert_eq!(statvfs(&mount.0).map(|space| space.f_blocks * space.f_frsize), Ok(10 << 30));
    let mut second = cluster.site.client().with("mountPoint", json!(mount.0)).started();
    assert_eq!(second.exit_code(), 1);
    assert!(fs::read_to_string(second.path("log/client/client/output.log")).unwrap().contains("has been mounted"));
    drop(mount);
    assert_eq!(client.exit_code(), 0);

    client.restart();
    let mount = Mount::await_at(client.path("mnt"));
    client.terminate();
    assert_eq!(client.exit_code(), 1);
    assert_eq!(statvfs(&mount.0).err(), Some(Errno::NOTCONN));
}
