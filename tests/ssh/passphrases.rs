//! Encrypted keys that no agent holds.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::fixture::*;
use crate::user_keys::{CHILD, prepare_child};

const PASSPHRASE: &str = "it's $ecret é";

fn encrypted_key(sshd: &Sshd, key_type: &str, format: &str) -> PathBuf {
    sshd.authorized_key(
        &format!("{key_type}{format}"),
        key_type,
        &["-a", "1", "-N", PASSPHRASE, "-m", format],
    )
}

/// What three logins at once report.
fn log_in_with(sshd: &Sshd, key: &Path, variables: &[(&str, &str)]) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap());
    prepare_child(child.args(CHILD), sshd, Some(key))
        .env("ADM_TEST_LOGINS", "3")
        .envs(variables.iter().copied());
    let output = child.output().unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!report.contains("ecret"), "{report}");
    report
}

#[tokio::test]
async fn the_environment_unlocks_each_format() {
    let sshd = Sshd::start("MaxAuthTries 1").await;
    for (key_type, format) in [
        ("ed25519", "RFC4716"),
        ("rsa", "RFC4716"),
        ("rsa", "PEM"),
        ("ecdsa", "PKCS8"),
    ] {
        let key = encrypted_key(&sshd, key_type, format);
        let report = log_in_with(&sshd, &key, &[("ADM_SSH_PASSPHRASE", PASSPHRASE)]);
        assert_eq!(report.matches("logged in").count(), 3, "{report}");
        let report = log_in_with(&sshd, &key, &[("ADM_SSH_PASSPHRASE", "another secret")]);
        assert_mentions(
            &report,
            &["person: true", "ADM_SSH_PASSPHRASE gave a wrong passphrase"],
        );
        assert_mentions(
            &log_in_with(&sshd, &key, &[]),
            &["person: true", "no terminal, SSH_ASKPASS or"],
        );
    }
}

#[tokio::test]
async fn an_askpass_program_is_asked_once_whatever_it_answers() {
    let sshd = Sshd::start("").await;
    let key = encrypted_key(&sshd, "ed25519", "RFC4716");
    let program = sshd.path("askpass");
    for (answer, outcome) in [
        (r#"echo "$ANSWER""#, "logged in"),
        ("echo secret", "gave a wrong passphrase"),
        ("exit 3", "exit status: 3"),
    ] {
        fs::write(
            &program,
            format!("#!/bin/sh\necho \"$1\" >>\"$HOME/asked\"\n{answer}\n"),
        )
        .unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
        fs::write(sshd.path("asked"), "").unwrap();
        let report = log_in_with(
            &sshd,
            &key,
            &[
                ("SSH_ASKPASS", program.to_str().unwrap()),
                ("ANSWER", PASSPHRASE),
            ],
        );
        assert_eq!(report.matches(outcome).count(), 3, "{report}");
        let asked = fs::read_to_string(sshd.path("asked")).unwrap();
        assert_eq!(
            asked,
            format!("Enter passphrase for key '{}': \n", key.display())
        );
    }
}

#[tokio::test]
async fn a_person_at_a_terminal_may_mistype_and_take_their_time() {
    let sshd = Sshd::start("").await;
    let key = encrypted_key(&sshd, "ed25519", "RFC4716");
    let line = format!("{:?} {}", std::env::current_exe().unwrap(), CHILD.join(" "));
    let mut terminal = Command::new("script");
    prepare_child(
        terminal.args(["-qec", &line, "/dev/null"]),
        &sshd,
        Some(&key),
    )
    .env("ADM_TEST_LOGINS", "3");
    terminal
        .stdin(Stdio::piped())
        .stdout(fs::File::create(sshd.path("screen")).unwrap());
    let mut terminal = Process(terminal.spawn().unwrap());
    let screen = || fs::read_to_string(sshd.path("screen")).unwrap();
    // The second wait is longer than a login may take.
    for (prompts, seconds, typed) in [(1, 1, "secret"), (2, 11, PASSPHRASE)] {
        eventually("a prompt", || {
            screen().matches("Enter passphrase").count() == prompts
        })
        .await;
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        writeln!(terminal.0.stdin.as_ref().unwrap(), "{typed}").unwrap();
    }
    eventually("the end", || terminal.0.try_wait().unwrap().is_some()).await;
    let counts =
        ["logged in", "Enter passphrase", "ecret"].map(|text| screen().matches(text).count());
    assert_eq!(counts, [3, 2, 0], "{}", screen());
}
