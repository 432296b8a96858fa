//! `adm import`: what it reads, writes and leaves alone.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::fixture::{put, repository};

fn sample(name: &str) -> String {
    fs::read_to_string(repository("controllers/tests/fixtures/import").join(name)).unwrap()
}

/// The exit code and stdout.
fn adm(directory: &TempDir, arguments: &[&str]) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_adm"))
        .args(arguments)
        .current_dir(directory)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

fn import(directory: &TempDir, file: &str, out: &str) -> (i32, Json) {
    let (code, stdout) = adm(directory, &["import", file, "--out", out, "-o", "json"]);
    (code, serde_json::from_str(&stdout).unwrap())
}

fn with_config() -> TempDir {
    let temp = TempDir::new().unwrap();
    put(temp.path().join("config.yaml"), sample("cfs-deploy.yaml"));
    temp
}

fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn windows_files_in_folders_with_spaces_become_a_folder_that_validates() {
    let temp = TempDir::new().unwrap();
    let saved = |name| format!("\u{feff}{}", sample(name).replace('\n', "\r\n"));
    put(
        temp.path().join("old site/主机 list.txt"),
        saved("hosts.yaml"),
    );
    let utf_16: Vec<_> = saved("topology.yaml")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    put(temp.path().join("old site/b"), utf_16);
    let (code, text) = adm(
        &temp,
        &[
            "import",
            "old site/b",
            "old site/主机 list.txt",
            "--out",
            "new site/my cluster",
        ],
    );
    assert!(
        code == 0
            && text.contains("my cluster/zones.yaml")
            && text.contains("no running container"),
        "{text}"
    );
    let (code, text) = adm(&temp, &["validate", "-f", "new site"]);
    assert!(code == 0 && text.contains("warning[no-spare]"), "{text}");
    assert!(
        text.ends_with("The manifests are valid: 10 instances on 3 hosts, 1 warning.\n"),
        "{text}"
    );
}

#[test]
fn the_report_lists_the_files_and_what_was_left_behind() {
    let temp = with_config();
    let (code, report) = import(&temp, "config.yaml", "out");
    let written: Vec<_> = names(temp.path().join("out"))
        .iter()
        .map(|name| format!("out/{name}"))
        .collect();
    assert_eq!(
        (code, written.len(), &report["files"]),
        (0, 5, &json!(written))
    );
    let first = &report["diagnostics"][0];
    assert_eq!(
        json!([first["code"], first["file"], first["line"]]),
        json!(["not-carried", "config.yaml", 13])
    );
    assert!(
        report["notes"][0]
            .as_str()
            .unwrap()
            .contains("no running container")
    );
}

#[test]
fn a_file_or_link_in_the_way_stays_and_nothing_is_written() {
    let temp = with_config();
    put(temp.path().join("file/zones.yaml"), "mine");
    fs::create_dir(temp.path().join("link")).unwrap();
    symlink("../target", temp.path().join("link/zones.yaml")).unwrap();
    for out in ["file", "link"] {
        let (code, report) = import(&temp, "config.yaml", out);
        assert_eq!((code, &report["files"]), (1, &json!([])));
        assert!(
            report["diagnostics"]
                .to_string()
                .contains(&format!("{out}/zones.yaml exists")),
            "{report}"
        );
        assert_eq!(names(temp.path().join(out)), ["zones.yaml"]);
    }
    assert_eq!(
        fs::read_to_string(temp.path().join("file/zones.yaml")).unwrap(),
        "mine"
    );
    assert_eq!(names(&temp), ["config.yaml", "file", "link"]);
}

#[test]
fn an_error_leaves_not_even_a_folder() {
    let temp = with_config();
    put(
        temp.path().join("bad.yaml"),
        sample("cfs-deploy.yaml").replace("17010", "0"),
    );
    put(temp.path().join("large.yaml"), vec![b'#'; (4 << 20) + 1]);
    put(temp.path().join("latin-1.yaml"), b"zones: caf\xe9\n");
    let (before, too_long) = (names(&temp), format!("new/{}", "x".repeat(300)));
    for (file, out, error) in [
        ("bad.yaml", "out", "invalid-value"),
        ("large.yaml", "out", "too-large"),
        ("latin-1.yaml", "out", "unreadable"),
        ("absent.yaml", "out", "unreadable"),
        (".", "out", "unreadable"),
        ("config.yaml", "bad.yaml", "unwritable"),
        ("config.yaml", &too_long, "unwritable"),
    ] {
        let (code, report) = import(&temp, file, out);
        let errors = report["diagnostics"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|found| found["level"] == "error");
        assert_eq!(
            (code, errors.map(|found| found["code"].clone()).collect()),
            (1, json!([error])),
            "{file}"
        );
        assert_eq!(names(&temp), before, "{file}");
    }
}

#[test]
fn other_yaml_in_the_folder_is_named() {
    let (code, report) = import(&with_config(), "config.yaml", ".");
    let last = report["diagnostics"].as_array().unwrap().last().unwrap();
    assert_eq!(
        json!([code, last["code"], last["message"]]),
        json!([0, "other-files", ". also holds config.yaml"])
    );
}
