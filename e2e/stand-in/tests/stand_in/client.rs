//! The FUSE client, which needs root.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

use rustix::fs::statvfs;
use rustix::io::Errno;
use serde_json::json;

use crate::harness::{Cluster, wait_for};

struct Mount(PathBuf);

impl Mount {
    fn await_at(dir: PathBuf) -> Self {
        let line = format!("cubefs-vol1 {} fuse.cubefs ", dir.display());
        wait_for("the mount", || {
            fs::read_to_string("/proc/self/mounts")
                .unwrap()
                .contains(&line)
        });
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
    assert_eq!(
        cluster
            .site
            .client()
            .with("owner", json!("other"))
            .started()
            .exit_code(),
        1
    );

    client.restart();
    let mount = Mount::await_at(client.path("mnt"));
    assert_eq!(client.list("mnt"), [""; 0]);
    assert_eq!(
        statvfs(&mount.0).map(|space| space.f_blocks * space.f_frsize),
        Ok(10 << 30)
    );
    let mut second = cluster
        .site
        .client()
        .with("mountPoint", json!(mount.0))
        .started();
    assert_eq!(second.exit_code(), 1);
    assert!(
        fs::read_to_string(second.path("log/client/client/output.log"))
            .unwrap()
            .contains("has been mounted")
    );
    drop(mount);
    assert_eq!(client.exit_code(), 0);

    client.restart();
    let mount = Mount::await_at(client.path("mnt"));
    client.terminate();
    assert_eq!(client.exit_code(), 1);
    assert_eq!(statvfs(&mount.0).err(), Some(Errno::NOTCONN));
}

fn append(mut file: &File, text: &str) -> io::Result<()> {
    file.write_all(text.as_bytes())
        .and_then(|()| file.sync_all())
}

fn errno<T>(result: io::Result<T>) -> Option<Errno> {
    Errno::from_io_error(&result.err()?)
}

#[test]
fn a_file_whose_sync_failed_gives_eio_until_it_is_opened_again() {
    let mut cluster = Cluster::start(1);
    cluster.create_volume();
    let client = cluster.site.client().started();
    let mount = Mount::await_at(client.path("mnt"));
    let path = mount.0.join("log");
    let open = || {
        File::options()
            .create(true)
            .append(true)
            .open(&path)
            .unwrap()
    };
    let file = open();
    append(&file, "one ")
        .and_then(|()| append(&file, "two "))
        .unwrap();

    cluster.datanodes[0].kill();
    assert_eq!(errno(append(&file, "lost ")), Some(Errno::IO));
    cluster.datanodes[0].restart();
    wait_for("a new file to work", || append(&open(), "three").is_ok());
    assert_eq!(
        [errno(append(&file, "lost ")), errno(file.sync_all())],
        [Some(Errno::IO); 2]
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), "one two three");

    let large = Vec::from_iter((0..300_000u32).map(|n| (n % 251) as u8));
    fs::write(&path, &large).unwrap();
    assert!(fs::read(&path).unwrap() == large && fs::metadata(&path).unwrap().len() == 300_000);
    assert_eq!(client.list("mnt"), ["log"]);
    let script = "dd if=log of=copy conv=fsync status=none && cmp log copy && rm log copy";
    assert!(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(&mount.0)
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(client.list("mnt"), [""; 0]);
}

#[test]
fn a_read_only_mount_refuses_writes() {
    let cluster = Cluster::start(1);
    cluster.create_volume();
    let client = cluster.site.client().with("rdonly", json!(true)).started();
    let mount = Mount::await_at(client.path("mnt"));
    assert_eq!(
        errno(fs::write(mount.0.join("a"), "text")),
        Some(Errno::ROFS)
    );
}
