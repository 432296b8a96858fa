//! What each release wrote still opens, and calls for no restart.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use adm::store::{Sqlite, read_ledger};
use adm_controllers::state::mark::Mark;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture::{put, repository};

/// A copy of each.
fn fixtures() -> Vec<(TempDir, PathBuf)> {
    let copy = |fixture: PathBuf| {
        let temp = TempDir::new().unwrap();
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(fixture.join("."))
                .arg(temp.path())
                .status()
                .unwrap()
                .success()
        );
        (temp, fixture)
    };
    let copies: Vec<_> = repository("tests/releases")
        .read_dir()
        .unwrap()
        .map(|entry| copy(entry.unwrap().path()))
        .collect();
    assert!(!copies.is_empty());
    copies
}

fn adm(copy: &TempDir, line: &str) -> Value {
    let mut adm = Command::new(env!("CARGO_BIN_EXE_adm"));
    let output = adm
        .args(line.split(' '))
        .args(["-o", "json"])
        .current_dir(copy)
        .env("ADM_STATE", "state")
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "adm {line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn every_releases_state_opens_whole_and_its_manifests_restart_nothing() {
    for (copy, fixture) in fixtures() {
        let status = adm(&copy, "status");
        assert_eq!(
            (
                status["instances"].as_array().unwrap().len(),
                &status["revision"]
            ),
            (10, &json!(2)),
            "{fixture:?}"
        );
        assert_eq!(
            adm(&copy, "get operations")["operations"][0]["state"],
            "Succeeded"
        );
        assert_eq!(
            adm(&copy, "history")["revisions"].as_array().unwrap().len(),
            2
        );
        assert!(adm(&copy, "events").to_string().contains("Pinned"));

        // A changed file is resolved afresh, by this release.
        let file = copy.path().join("manifests/datanode.yaml");
        let text = fs::read_to_string(&file).unwrap();
        put(&file, format!("{text}\n# unchanged\n"));
        assert_eq!(
            adm(&copy, "plan --offline -f manifests")["steps"],
            json!([]),
            "{fixture:?}"
        );
        put(&file, text.replace("info", "warn"));
        assert_eq!(
            adm(&copy, "plan --offline -f manifests")["steps"]
                .as_array()
                .unwrap()
                .len(),
            3
        );
    }
}

#[tokio::test]
async fn every_releases_marks_are_those_of_its_instances() {
    for (copy, fixture) in fixtures() {
        let ledger = read_ledger(&Sqlite::open(&copy.path().join("state/adm.db")).unwrap())
            .await
            .unwrap()
            .unwrap();
        let marks: BTreeMap<String, BTreeMap<String, String>> =
            serde_json::from_slice(&fs::read(fixture.join("marks.json")).unwrap()).unwrap();
        assert_eq!(ledger.records.len(), 10);
        for (key, record) in ledger.records.iter() {
            let instance = &record.applied;
            let mark = |path: &str| Mark::read(marks[&key.ip.to_string()][path].clone());
            for path in instance
                .places
                .iter()
                .map(|place| &place.path)
                .chain([&instance.home])
            {
                assert!(
                    mark(path.as_str()).is_for(&ledger.cluster.mark_header(record), path),
                    "{fixture:?}: {key} {path}"
                );
            }
            assert!(
                mark(instance.home.as_str()).recovery_data().is_some(),
                "{fixture:?}: lost state could not recover {key}"
            );
        }
    }
}
