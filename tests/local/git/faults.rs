//! Whatever goes wrong in Git, the last good commit stays in force.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};

use adm_rig::{Repository, eventually};
use serde_json::{Value as Json, json};

use super::{Team, assert_mentions};
use crate::fixture::{DEADLINE, put};

fn serving() -> (Team, String) {
    let mut team = Team::new();
    team.repository.write("keys/note", "good");
    let good = team.repository.publish("Begin");
    team.serve(&[]);
    team.until_applied(&good);
    (team, good)
}

#[test]
fn a_commit_is_a_revision_that_status_history_and_events_name() {
    let (team, first) = serving();
    let second = team.publish_level("info");
    assert_eq!(team.until_applied(&second)["revision"], 2);
    team.repository.write("keys/note", "newer");
    let third = team.repository.publish("Leave the \x1b[2Jmanifests alone");
    assert_eq!(team.until_applied(&third)["revision"], 2);

    let status = team.run(0, &["status"]);
    assert_mentions(
        &status,
        &[&format!(
            "Last applied: {} Leave the [2Jmanifests alone (Ada",
            &third[..12]
        )],
    );
    assert_mentions(&team.run(0, &["history"]), &[&first[..12], &second[..12]]);
    assert_mentions(
        &team.run(0, &["events"]),
        &[&format!(
            "revision 2, commit {second} by {}",
            Repository::AUTHOR
        )],
    );
    assert_eq!(team.relative("../keys/note").unwrap(), "newer");
    assert_eq!(
        team.path("state/git")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
    eventually("old checkouts go", DEADLINE, || {
        match team.path("state/git/commits").read_dir().unwrap().count() {
            1 => Ok(()),
            more => Err(format!("{more} are kept")),
        }
    });
}

#[test]
fn an_outage_is_a_warning_that_fails_wait_and_outlasts_a_restart() {
    let (mut team, good) = serving();
    team.repository.take_offline();
    for _ in 0..2 {
        assert_mentions(
            &team.run(1, &["wait"]),
            &["fetch-failed", "origin.git", "cannot tell"],
        );
        let status = team.until("a warning", |status| {
            status["warnings"].to_string().contains("cannot fetch")
        });
        assert_eq!(
            (&status["revision"], &status["source"]["applied"]["commit"]),
            (&json!(1), &json!(good))
        );
        assert_ne!(
            status["resources"][0]["conditions"][0]["reason"],
            "InvalidManifests"
        );
        assert_eq!(team.relative("../keys/note").unwrap(), "good");
        team.serve(&[]);
    }
    // As a Git that was killed leaves it.
    put(
        team.path("state/git/mirror-sha1/refs/adm/followed.lock"),
        "",
    );
    team.repository.bring_back();
    team.until_applied(&team.publish_level("info"));
}

#[test]
fn the_operator_starts_while_git_hangs_and_wait_does_not_queue_behind_it() {
    let (mut team, good) = serving();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/x.git", silent.local_addr().unwrap());
    team.serve_from(&url, &["--interval=1h"]);
    let (mut hanging, _) = silent.accept().unwrap();
    let status = team.until("a status", |_| true);
    assert_eq!(
        (
            &status["source"]["applied"]["commit"],
            &status["source"]["error"]
        ),
        (&json!(good), &Json::Null)
    );

    drop(silent);
    assert_mentions(&team.run(1, &["wait"]), &["fetch-failed", "connect"]);
    hanging.set_read_timeout(Some(DEADLINE)).unwrap();
    hanging
        .read_to_end(&mut Vec::new())
        .expect("the first fetch has been ended");
}

#[test]
fn a_stale_mirror_never_takes_the_state_back() {
    let (mut team, _) = serving();
    team.operator = None;
    let [own, stale] = ["state/git", "stale"].map(|name| team.path(name));
    fs::rename(&own, &stale).unwrap();
    team.repository.write("keys/note", "newer");
    let newer = team.publish_level("info");
    team.serve(&[]);
    team.until_applied(&newer);

    team.operator = None;
    fs::rename(&own, team.path("fresh")).unwrap();
    fs::rename(&stale, &own).unwrap();
    team.repository.take_offline();
    team.serve(&[]);
    let status = team.until("the outage", |status| status["source"]["error"].is_string());
    assert_eq!(
        (&status["source"]["applied"]["commit"], &status["waiting"]),
        (&json!(newer), &Json::Null)
    );
    assert!(
        team.relative("../keys/note").is_err(),
        "it is another commit's"
    );

    team.repository.write("keys/note", "bad");
    team.repository.bring_back();
    team.publish_level("${ typo }");
    team.until_refused("typo", &newer);
    assert_eq!(team.relative("../keys/note").unwrap(), "newer");
}

#[test]
fn a_bad_commit_is_refused_and_lends_no_file_to_the_revision_in_force() {
    let (mut team, good) = serving();
    let repository = &team.repository;
    let link = |target: &str, name: &str| symlink(target, repository.clone.join(name)).unwrap();
    let submodule = |name: &str| {
        fs::create_dir_all(repository.clone.join(name)).unwrap();
        repository.git(&[
            "update-index",
            "--add",
            "--cacheinfo",
            &format!("160000,{good},{name}"),
        ]);
    };
    let remove_folder = || drop(repository.git(&["rm", "-r", "prod"]));
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";
    let from_file =
        json!({"deploy": [{"host": "h1"}], "config": {"logLevel": {"fromFile": "level"}}});
    let outside = team.path("author");
    let mistakes: [(&str, &dyn Fn()); 11] = [
        ("syntax", &|| repository.write("prod/Zone.yaml", "{")),
        ("has become empty", &|| {
            repository.write("prod/DataNode.yaml", "")
        }),
        ("has no folder `prod`", &remove_folder),
        ("it is a submodule", &|| submodule("prod/more")),
        ("`prod` is a submodule", &|| {
            (remove_folder(), submodule("prod")).1
        }),
        ("it is a submodule", &|| {
            (submodule("vendor"), link("../vendor", "prod/more")).1
        }),
        ("leads nowhere", &|| link("../gone", "prod/more.d")),
        ("leads out of the repository", &|| {
            link(outside.to_str().unwrap(), "prod/more")
        }),
        ("LFS pointer", &|| {
            repository.write("prod/DataNode.yaml", pointer)
        }),
        ("the file level: it is a Git LFS pointer", &|| {
            repository.write("prod/level", pointer);
            team.write("Master", from_file.clone());
        }),
        ("larger than 4 MiB", &|| {
            repository.write("prod/big.yaml", "#".repeat(5 << 20))
        }),
    ];
    for (words, make) in mistakes {
        repository.git(&["reset", "--hard", &good]);
        repository.git(&["clean", "-fd"]);
        make();
        repository.write("keys/note", "bad");
        let bad = repository.publish(words);
        team.until("the commit is seen", |status| {
            status["source"]["seen"]["commit"] == bad
        });
        team.until_refused(words, &good);
        assert_eq!(team.relative("../keys/note").unwrap(), "good");
    }
    team.serve(&[]);
    assert_mentions(&team.run(1, &["wait"]), &["larger than 4 MiB"]);
    team.until_refused("larger than 4 MiB", &good);
    assert_eq!(team.relative("../keys/note").unwrap(), "good");
}

#[test]
fn files_are_read_as_they_are_stored_and_no_hook_or_filter_runs() {
    let mut team = Team::new();
    let ran = team.path("ran");
    let hook = team.path("home/hooks/reference-transaction");
    put(&hook, format!("#!/bin/sh\ntouch {}\n", ran.display()));
    fs::set_permissions(&hook, PermissionsExt::from_mode(0o755)).unwrap();
    let (hooks, hook) = (hook.parent().unwrap().display(), hook.display());
    put(
        team.path("home/.gitconfig"),
        format!("[core]\nhooksPath={hooks}\nautocrlf=true\n[filter \"x\"]\nsmudge={hook}\n"),
    );
    team.repository
        .write(".gitattributes", "* filter=x export-ignore eol=crlf\n");
    team.repository.write("keys/note", "one\n");
    team.repository.git(&["add", "."]);
    team.repository.git(&["mv", "prod/DataNode.yaml", "keys"]);
    symlink(
        "../keys/DataNode.yaml",
        team.repository.clone.join("prod/linked.yaml"),
    )
    .unwrap();
    let commit = team.repository.publish("Begin");
    team.serve(&[]);
    assert_eq!(
        team.until_applied(&commit)["instances"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    assert_eq!(
        (
            team.relative("../keys/note").unwrap().as_str(),
            ran.exists()
        ),
        ("one\n", false)
    );
}

#[test]
fn a_force_push_waits_across_restarts_for_the_plan_that_a_clone_shows() {
    let (mut team, first) = serving();
    team.repository.write("keys/note", "newer");
    let second = team.publish_level("info");
    team.until_applied(&second);
    team.repository.rewind(&first);
    let status = team.until("it waits", |status| {
        status["waiting"]["cause"] == "HistoryRewritten"
    });
    assert_eq!(
        (&status["source"]["seen"]["commit"], &status["revision"]),
        (&json!(first), &json!(2))
    );
    assert_eq!(team.relative("../keys/note").unwrap(), "newer");

    let id = status["plan"].as_str().unwrap();
    let way_out = format!("`adm approve {id}`");
    assert_mentions(
        &team.run(0, &["plan", "-f", "clone/prod", "--offline"]),
        &["force-push", &way_out],
    );
    team.repository.take_offline();
    team.serve(&[]);
    assert_mentions(&team.run(0, &["status"]), &["force-push", &way_out]);
    assert_mentions(
        &team.run(0, &["approve", id]),
        &[&format!("revision 3, commit {first}")],
    );
    assert_eq!(team.relative("../keys/note").unwrap(), "good");
    assert_mentions(
        &team.run(0, &["events", "manifests"]),
        &[&format!("revision 3, commit {first}")],
    );
}

#[test]
fn a_waiting_commit_can_be_approved_while_no_operator_runs() {
    let (mut team, _) = serving();
    team.write("Cluster", json!({"rollout": {"approval": "manual"}}));
    team.until_applied(&team.repository.publish("Ask first"));
    let commit = team.publish_level("info");
    let status = team.until("it waits", |status| {
        status["waiting"]["origin"]["commit"] == commit
    });
    let id = status["plan"].as_str().unwrap();
    assert_mentions(&team.run(1, &["wait"]), &["approval: manual", id]);
    team.operator = None;
    team.run(0, &["approve", id]);
    team.serve(&[]);
    assert_eq!(team.until_applied(&commit)["revision"], 3);
}
