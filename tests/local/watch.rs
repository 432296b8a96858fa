//! Watching a folder. The rescan is an hour away, so only an event can wake a reading.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use adm::source::Reading;
use adm::source::watch::FolderWatch;
use adm_controllers::model::diagnostic::Code;
use adm_controllers::model::time::Timestamp;
use adm_controllers::workflows::admission::{self, Admission};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::fixture::{DEADLINE, Site, put};

const HOUR: Duration = Duration::from_secs(3600);

/// Starts with `live/a.yaml`, where `live` is a folder, and `link` leads to it.
async fn watching(name: &str, rescan: Duration) -> (TempDir, PathBuf, FolderWatch) {
    let temp = TempDir::new().unwrap();
    put(temp.path().join("live/a.yaml"), "old");
    symlink("live", temp.path().join("link")).unwrap();
    let folder = temp.path().join(name);
    let mut watch = FolderWatch::new(folder.clone(), rescan);
    assert_eq!(watch.read().await.is_ok(), folder.exists());
    (temp, folder, watch)
}

async fn next(watch: &mut FolderWatch) -> Reading {
    timeout(DEADLINE, watch.changed())
        .await
        .expect("nothing woke the watch");
    watch.read().await
}

/// Follows the watch until it gives exactly these files.
async fn expect(watch: &mut FolderWatch, files: &[(&str, &str)]) {
    let wanted = Ok(files
        .iter()
        .map(|&(name, text)| (name.into(), text.into()))
        .collect());
    let arrival = async { while next(watch).await != wanted {} };
    timeout(DEADLINE, arrival)
        .await
        .unwrap_or_else(|_| panic!("never read {wanted:?}"));
}

fn flip(link: &Path, target: &str) {
    symlink(target, link.with_extension("new")).unwrap();
    fs::rename(link.with_extension("new"), link).unwrap();
}

/// Leaves the file open.
async fn begin_writing(path: &Path, watch: &mut FolderWatch) -> File {
    let mut file = File::create(path).unwrap();
    file.write_all(b"half").unwrap();
    timeout(DEADLINE, watch.changed()).await.unwrap();
    file
}

#[tokio::test]
async fn every_way_to_save_is_seen_and_editors_files_are_not() {
    let (_temp, folder, mut watch) = watching("live", HOUR).await;
    let file = folder.join("a.yaml");
    let mut swap = File::create(folder.join(".a.yaml.swp")).unwrap();
    swap.write_all(b"stays open").unwrap();
    symlink("user@host.1234", folder.join(".#a.yaml")).unwrap();

    put(&file, "in place");
    expect(&mut watch, &[("a.yaml", "in place")]).await;
    put(folder.join("a.yaml.tmp"), "renamed over");
    fs::rename(folder.join("a.yaml.tmp"), &file).unwrap();
    expect(&mut watch, &[("a.yaml", "renamed over")]).await;
    fs::rename(&file, folder.join("a.yaml~")).unwrap();
    put(&file, "after a backup");
    expect(&mut watch, &[("a.yaml", "after a backup")]).await;
    fs::remove_file(&file).unwrap();
    expect(&mut watch, &[]).await;
}

#[tokio::test]
async fn a_file_is_not_read_until_its_writer_closes_it() {
    let (_temp, folder, mut watch) = watching("live", HOUR).await;
    let mut file = begin_writing(&folder.join("a.yaml"), &mut watch).await;
    let fault = &watch.read().await.unwrap_err()[0];
    assert_eq!(
        (fault.code, fault.at.file.as_str()),
        (Code::HalfWritten, "a.yaml")
    );
    file.write_all(b" and the rest").unwrap();
    drop(file);
    expect(&mut watch, &[("a.yaml", "half and the rest")]).await;
}

#[tokio::test]
async fn an_open_file_that_has_left_with_its_sub_folder_holds_nothing_up() {
    let (temp, folder, mut watch) = watching("live", HOUR).await;
    put(folder.join("sub/b.yaml"), "b");
    expect(&mut watch, &[("a.yaml", "old"), ("sub/b.yaml", "b")]).await;
    let _file = begin_writing(&folder.join("sub/b.yaml"), &mut watch).await;
    fs::rename(folder.join("sub"), temp.path().join("away")).unwrap();
    expect(&mut watch, &[("a.yaml", "old")]).await;
}

#[tokio::test]
async fn an_emptied_file_leaves_the_last_revision_in_force() {
    let mut site = Site::new(17010);
    let (before, folder) = (site.ledger.clone(), site.temp.path());
    before
        .revision
        .iter()
        .flat_map(|last| &last.files)
        .for_each(|(name, text)| put(folder.join(name.as_str()), text));
    let mut watch = FolderWatch::new(folder.into(), HOUR);
    assert!(matches!(
        admission::admit(&mut site.ledger, watch.read().await.unwrap(), Timestamp(2)),
        Admission::Unchanged
    ));
    // The rest is a valid cluster without it.
    put(folder.join("Cluster.yaml"), "");
    let admission = admission::admit(
        &mut site.ledger,
        next(&mut watch).await.unwrap(),
        Timestamp(3),
    );
    assert!(
        matches!(&admission, Admission::Refused(faults) if faults[0].code == Code::HalfWritten),
        "{admission:?}"
    );
    assert_eq!(site.ledger, before);
}

#[tokio::test]
async fn a_folder_that_is_replaced_or_appears_later_is_followed() {
    type Replace = fn(&Path, &Path);
    let by_mv: Replace = |new, folder| {
        fs::rename(folder, folder.with_extension("old")).unwrap();
        fs::rename(new, folder).unwrap();
    };
    let made_anew: Replace = |_, folder| {
        fs::remove_dir_all(folder).unwrap();
        put(folder.join("a.yaml"), "new");
    };
    let made: Replace = |_, folder| put(folder.join("a.yaml"), "new");
    let flipped: Replace = |_, link| flip(link, "new");
    let cases = [
        ("live", by_mv),
        ("live", made_anew),
        ("link", flipped),
        ("later", made),
        ("much/later", made),
    ];
    futures_util::future::join_all(cases.map(async |(name, replace)| {
        let (temp, folder, mut watch) = watching(name, HOUR).await;
        put(temp.path().join("new/a.yaml"), "new");
        replace(&temp.path().join("new"), &folder);
        expect(&mut watch, &[("a.yaml", "new")]).await;
        put(folder.join("a.yaml"), name);
        expect(&mut watch, &[("a.yaml", name)]).await;
    }))
    .await;
}

#[tokio::test]
async fn a_folder_that_is_replaced_during_a_reading_is_followed() {
    let (temp, link, mut watch) = watching("link", HOUR).await;
    put(temp.path().join("new/a.yaml"), "new");
    // The open file keeps the reading going.
    let _file = begin_writing(&link.join("a.yaml"), &mut watch).await;
    let _ = tokio::join!(biased; watch.read(), async { flip(&link, "new") });
    put(link.join("a.yaml"), "edited");
    expect(&mut watch, &[("a.yaml", "edited")]).await;
}

#[tokio::test]
async fn new_sub_folders_are_watched() {
    let (_temp, folder, mut watch) = watching("live", HOUR).await;
    for text in ["made", "edited"] {
        put(folder.join("x/y/b.yaml"), text);
        expect(&mut watch, &[("a.yaml", "old"), ("x/y/b.yaml", text)]).await;
    }
}

#[tokio::test]
async fn a_folder_that_is_never_quiet_is_still_read() {
    let (_temp, folder, mut watch) = watching("live", HOUR).await;
    put(folder.join("a.yaml"), "new");
    let noise = async {
        loop {
            put(folder.join("noise.log"), "noise");
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = expect(&mut watch, &[("a.yaml", "new")]) => {}
        () = noise => {}
    }
}

#[tokio::test]
async fn a_reading_does_not_wake_the_next() {
    let (_temp, _, mut watch) = watching("live", HOUR).await;
    assert!(
        timeout(Duration::from_secs(1), watch.changed())
            .await
            .is_err()
    );
}

#[tokio::test]
async fn the_timed_rescan_finds_what_no_event_reports() {
    let (temp, folder, mut watch) = watching("live", Duration::from_millis(500)).await;
    // inotify tells only the folder through which a file was written.
    let other_name = temp.path().join("else/where");
    fs::create_dir(other_name.parent().unwrap()).unwrap();
    fs::hard_link(folder.join("a.yaml"), &other_name).unwrap();
    put(other_name, "new");
    expect(&mut watch, &[("a.yaml", "new")]).await;
}
