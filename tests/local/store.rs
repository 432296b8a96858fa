//! The state directory, its records and the journal in them.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;
use std::time::{Duration, Instant};

use adm::store::{
    Error, Journal, Location, Snapshot, Sqlite, StateDirectory, StatusUpdate, Store, Write,
    read_events, read_ledger, read_snapshot,
};
use adm_controllers::model::action::Action;
use adm_controllers::model::event::Event;
use adm_controllers::model::role::Role;
use adm_controllers::model::time::Timestamp;
use adm_controllers::state::operation::Operation;
use adm_controllers::workflows::admission;
use tempfile::TempDir;

use crate::fixture::{DEADLINE, Site};

fn open(temp: &TempDir) -> Arc<Sqlite> {
    Arc::new(Sqlite::open(&temp.path().join("adm.db")).unwrap())
}

fn write(key: &str, expect: Option<i64>, value: Option<&str>) -> Write {
    Write {
        key: key.into(),
        expect,
        value: value.map(Into::into),
    }
}

async fn contents(store: &Sqlite, prefix: &str) -> Vec<String> {
    store
        .list(prefix)
        .await
        .unwrap()
        .iter()
        .map(|entry| format!("{}={}", entry.key, entry.value))
        .collect()
}

#[tokio::test]
async fn one_wrong_version_undoes_the_whole_commit() {
    let temp = TempDir::new().unwrap();
    let store = open(&temp);
    let old = store
        .commit(vec![write("a", None, Some("1"))])
        .await
        .unwrap();
    store
        .commit(vec![write("a", Some(old), None)])
        .await
        .unwrap();
    // Made anew, it must not get its old version again.
    let new = store
        .commit(vec![write("a", None, Some("2"))])
        .await
        .unwrap();
    for wrong in [
        write("a", None, Some("3")),
        write("a", Some(old), Some("3")),
        write("a", Some(old), None),
        write("absent", Some(new), Some("3")),
    ] {
        let result = store
            .commit(vec![write("b", None, Some("3")), wrong.clone()])
            .await;
        assert!(
            matches!(&result, Err(Error::Conflict(key)) if *key == wrong.key),
            "{wrong:?}: {result:?}"
        );
        assert_eq!(contents(&store, "").await, ["a=2"]);
    }
    store
        .commit(vec![
            write("b", None, Some("3")),
            write("a", Some(new), Some("3")),
        ])
        .await
        .unwrap();
    assert_eq!(contents(&open(&temp), "").await, ["a=3", "b=3"]);
    assert_eq!(contents(&store, "a").await, ["a=3"]);
}

#[test]
fn a_newer_format_or_another_kind_of_file_is_refused_untouched() {
    let temp = TempDir::new().unwrap();
    let (newer, other) = (temp.path().join("newer.db"), temp.path().join("other.db"));
    rusqlite::Connection::open(&newer)
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    fs::write(&other, "not a database").unwrap();
    let bytes = || [&newer, &other].map(|path| fs::read(path).unwrap());
    let before = bytes();
    assert!(matches!(
        Sqlite::open(&newer),
        Err(Error::TooNew { found: 999, .. })
    ));
    assert!(matches!(Sqlite::open(&other), Err(Error::Unusable { .. })));
    assert_eq!(bytes(), before);
}

#[tokio::test]
async fn the_state_is_private_and_has_one_writer_at_a_time() {
    let temp = TempDir::new().unwrap();
    let state = StateDirectory::new(temp.path().join("state"));
    let lock = state.lock().unwrap();
    let _store = state.open_to_write(&lock).await.unwrap();
    assert_eq!(
        state.path().metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    state.choose_store(&Location::Sqlite, &lock).await.unwrap();
    state.remember_folder(temp.path(), &lock).unwrap();
    let modes = || {
        state
            .path()
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().mode() & 0o777)
    };
    assert_eq!(modes().collect::<Vec<_>>(), [0o600; 6]);
    assert!(matches!(state.lock(), Err(Error::Held(_))));
    assert!(state.open_to_read().unwrap().is_some());
    drop(lock);
    // Another test's child shares the lock between its fork and its exec.
    let began = Instant::now();
    while state.lock().is_err() {
        assert!(began.elapsed() < DEADLINE, "the lock was never released");
        std::thread::sleep(Duration::from_millis(10));
    }
    state.remove_files().unwrap();
    assert!(!state.path().exists());
}

#[tokio::test]
async fn a_ledger_survives_a_reopen_with_what_was_added_changed_and_removed() {
    let mut site = Site::new(17010);
    let (mut journal, _) = Journal::open(open(&site.temp), "ours".into())
        .await
        .unwrap();
    let [master, datanode] =
        [Role::Master, Role::DataNode].map(|role| site.intend(Action::Restart, role).instance.key);
    assert_eq!(
        (site.ledger.records.len(), site.ledger.operations.len()),
        (2, 1)
    );
    journal.save(&site.ledger, &[], None).await.unwrap();

    let (mut journal, mut ledger) = Journal::open(open(&site.temp), "another".into())
        .await
        .unwrap();
    assert_eq!(ledger, site.ledger);
    ledger.records.remove(&master);
    ledger.records.get_mut(&datanode).unwrap().node_id = Some(7);
    // As text, 10 would come before 9.
    ledger.operations = [9, 10]
        .map(|id| Operation {
            id,
            ..ledger.operations[0].clone()
        })
        .to_vec()
        .into();
    let mut files = ledger.revision.as_ref().unwrap().files.clone();
    files
        .values_mut()
        .for_each(|text| text.push_str("# edited\n"));
    admission::admit(&mut ledger, files, Timestamp(3));
    assert_eq!(ledger.revision.as_ref().unwrap().number, 2);
    journal.save(&ledger, &[], None).await.unwrap();
    let store = open(&site.temp);
    assert_eq!(read_ledger(&*store).await.unwrap().as_ref(), Some(&ledger));

    let before = store.list("").await.unwrap();
    journal.save(&ledger, &[], None).await.unwrap();
    assert_eq!(
        store.list("").await.unwrap(),
        before,
        "nothing changed, so nothing is written"
    );
}

#[tokio::test]
async fn a_damaged_record_is_an_error_and_never_a_new_cluster() {
    let temp = TempDir::new().unwrap();
    open(&temp)
        .commit(vec![write("ledger/cluster", None, Some("{"))])
        .await
        .unwrap();
    let result = Journal::open(open(&temp), "ours".into()).await;
    assert!(matches!(result, Err(Error::Damaged { key, .. }) if key == "ledger/cluster"));
}

#[tokio::test]
async fn only_the_newest_events_are_kept_in_order() {
    let temp = TempDir::new().unwrap();
    let events: Vec<_> = (0..2200)
        .map(|at| Event::new(Timestamp(at), "cluster", "Test", at))
        .collect();
    for batch in events.chunks(2100) {
        let (mut journal, ledger) = Journal::open(open(&temp), "ours".into()).await.unwrap();
        journal.save(&ledger, batch, None).await.unwrap();
    }
    assert_eq!(read_events(&*open(&temp)).await.unwrap(), events[200..]);
}

#[tokio::test]
async fn a_status_that_is_still_true_gets_a_new_age_and_is_not_written_again() {
    let temp = TempDir::new().unwrap();
    let store = open(&temp);
    let (mut journal, ledger) = Journal::open(store.clone(), "ours".into()).await.unwrap();
    let seen_at = |at| Snapshot {
        observed_at: Timestamp(at),
        evidence_since: Some(Timestamp(at - 1)),
        ..Snapshot::default()
    };
    let mut save = async |update: StatusUpdate<'_>| {
        journal.save(&ledger, &[], Some(update)).await.unwrap();
        let read = read_snapshot(&*store).await.unwrap().unwrap();
        let version = store.list("status").await.unwrap()[0].version;
        (read.observed_at.0, read.evidence_since.unwrap().0, version)
    };

    let (_, _, version) = save(StatusUpdate::Whole(&seen_at(10))).await;
    assert_eq!(
        save(StatusUpdate::StillTrue(&seen_at(20))).await,
        (20, 19, version)
    );
    // The clock has been set back.
    let (observed_at, evidence_since, _) = save(StatusUpdate::Whole(&seen_at(15))).await;
    assert_eq!((observed_at, evidence_since), (15, 14));
}
