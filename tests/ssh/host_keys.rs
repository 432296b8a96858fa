//! Trusting hosts through known_hosts.

use std::fs;
use std::process::Command;

use adm::ssh::{Error, Settings};
use futures_util::future::join_all;

use crate::fixture::*;

/// Fills in `HOST`, `PORT`, the host's `KEY` and an `OTHER` key.
fn write_known_hosts(sshd: &Sshd, template: &str) -> String {
    if !sshd.path("other").exists() {
        generate_key(&sshd.path("other"), "ed25519", &[]);
    }
    let text = template
        .replace("HOST", "[127.0.0.1]:PORT")
        .replace("PORT", &sshd.port.to_string())
        .replace(
            " KEY",
            &format!(" {}", public_half(&sshd.path("host_ed25519"))),
        )
        .replace(" OTHER", &format!(" {}", public_half(&sshd.path("other"))));
    fs::write(sshd.path("known_hosts"), &text).unwrap();
    text
}

fn accepting(sshd: &Sshd) -> Settings {
    Settings {
        accept_new_host_keys: true,
        ..sshd.settings()
    }
}

#[tokio::test]
async fn every_form_of_entry_is_understood() {
    let sshd = Sshd::start("").await;
    for template in [
        "HOST KEY",
        "127.0.0.1 KEY",
        "a.example,HOST,b.example KEY a comment\n",
        "[127.0.?.*]:PORT,![127.0.0.2]:* KEY\n",
        "# comment\r\n\r\n  HOST\t KEY\r\n",
        "HOST OTHER\nHOST KEY\n@revoked * OTHER\n",
        "@cert-authority * OTHER\n@new HOST OTHER\nHOST ssh-new AAAA\n|1|x KEY\né\nHOST KEY",
    ] {
        write_known_hosts(&sshd, template);
        log_in(sshd.settings()).await.expect(template);
    }
}

#[tokio::test]
async fn hashed_entries_match_only_their_host() {
    let sshd = Sshd::start("").await;
    for (template, trusted) in [("HOST KEY\n", true), ("a.example KEY\n", false)] {
        write_known_hosts(&sshd, template);
        stdout_of(
            Command::new("ssh-keygen")
                .arg("-Hf")
                .arg(sshd.path("known_hosts")),
        );
        assert_eq!(log_in(sshd.settings()).await.is_ok(), trusted);
    }
}

#[tokio::test]
async fn an_unknown_host_is_refused_with_its_fingerprint() {
    let sshd = Sshd::start("").await;
    let fingerprint = fingerprint(&sshd.path("host_ed25519"));
    for template in [
        "",
        "#HOST KEY",
        "[127.0.0.1]:1 KEY",
        "*,!HOST,!127.* KEY",
        "@cert-authority HOST KEY",
        "127.0.0.1 OTHER",
    ] {
        write_known_hosts(&sshd, template);
        let error = log_in(sshd.settings()).await.expect_err(template);
        assert!(matches!(error, Error::UnknownHostKey { .. }), "{error}");
        assert!(error.needs_person() && error.to_string().contains(&fingerprint));
    }
    assert_eq!(sshd.logins(), 0);
}

#[tokio::test]
async fn changed_and_revoked_keys_are_never_accepted() {
    let sshd = Sshd::start("").await;
    generate_key(&sshd.path("ecdsa"), "ecdsa", &[]);
    let another_type = format!("HOST {}", public_half(&sshd.path("ecdsa")));
    for (template, verdict) in [
        ("HOST OTHER", "has changed"),
        ("HOST OTHER\n127.0.0.1 KEY", "has changed"),
        (&another_type, "has changed"),
        ("HOST KEY\n@revoked * KEY", "is revoked"),
        ("@revoked HOST KEY", "is revoked"),
    ] {
        let before = write_known_hosts(&sshd, template);
        let error = log_in(accepting(&sshd)).await.expect_err(template);
        assert!(
            error.needs_person() && error.to_string().contains(verdict),
            "{error}"
        );
        assert_eq!(
            fs::read_to_string(sshd.path("known_hosts")).unwrap(),
            before
        );
    }
    assert_eq!(sshd.logins(), 0);
}

#[tokio::test]
async fn the_recorded_key_type_is_preferred() {
    let config = "HostKeyAlgorithms ssh-ed25519,ecdsa-sha2-nistp256,rsa-sha2-256";
    let sshd = Sshd::with_host_keys(&KEY_TYPES, config).await;
    for key_type in KEY_TYPES {
        let key = public_half(&sshd.path(&format!("host_{key_type}")));
        write_known_hosts(&sshd, &format!("HOST {key}"));
        log_in(sshd.settings()).await.expect(key_type);
    }
}

#[tokio::test]
async fn new_keys_are_recorded_once_each() {
    let hosts = join_all((0..3).map(|_| Sshd::start(""))).await;
    let file = hosts[0].path("new/known_hosts");
    let settings = |sshd, accept_new_host_keys| Settings {
        known_hosts_file: file.clone(),
        accept_new_host_keys,
        ..Sshd::settings(sshd)
    };
    for accept in [true, false] {
        let logins = hosts
            .iter()
            .chain(&hosts)
            .map(|sshd| log_in(settings(sshd, accept)));
        join_all(logins).await.into_iter().for_each(Result::unwrap);
        assert_eq!(fs::read_to_string(&file).unwrap().lines().count(), 3);
    }
}

#[tokio::test]
async fn a_new_key_starts_on_its_own_line() {
    let sshd = Sshd::start("").await;
    write_known_hosts(&sshd, "a.example OTHER");
    log_in(accepting(&sshd)).await.unwrap();
    let written = fs::read_to_string(sshd.path("known_hosts")).unwrap();
    assert_eq!(
        written,
        write_known_hosts(&sshd, "a.example OTHER\nHOST KEY\n")
    );
}

#[tokio::test]
async fn an_unreadable_file_needs_a_person() {
    let sshd = Sshd::start("").await;
    let settings = Settings {
        known_hosts_file: sshd.path(""),
        ..accepting(&sshd)
    };
    let error = log_in(settings).await.unwrap_err();
    assert!(matches!(error, Error::UnusableKnownHosts { .. }), "{error}");
    assert!(error.needs_person());
}
