//! TLS and authentication.

use std::fs;

use adm_rig::etcd::{Etcd, Security};

use crate::fixture::{LONG_LEASE, Seat, assert_says, contents, put, soon};

#[tokio::test]
async fn a_client_certificate_names_the_user_and_a_wrong_one_is_explained() {
    let etcd = Etcd::start_secured(1, Security::Certificates);
    let location = etcd.location(LONG_LEASE);
    let seat = Seat::at("a", &location).await;
    seat.lead()
        .await
        .commit(vec![put("a", None, "1")])
        .await
        .unwrap();
    assert_eq!(contents(&*seat.reader(), "").await, ["a=1"]);

    for (right, wrong, words) in [
        ("/ca.pem", "/stranger.pem", "check `ca`"),
        ("/adm.", "/stranger.", "rejects this client's certificate"),
        ("/adm.key", "/root.key", "adm.pem cannot be used with"),
        ("/ca.pem", "/ca.key", "holds no PEM certificate"),
        ("/adm.key", "/missing", "cannot read a private key from"),
        ("/adm?", "/elsewhere?", "permission denied"),
    ] {
        assert_says(
            Seat::new("b").choose(&location.replace(right, wrong)).await,
            words,
        );
    }
}

#[tokio::test]
async fn a_password_is_checked_at_the_start_and_used_again_when_the_token_is_void() {
    let etcd = Etcd::start_secured(1, Security::Password);
    let (location, member) = (etcd.location(LONG_LEASE), etcd.addresses()[0]);
    let seat = Seat::at("a", &location).await;
    let term = seat.lead().await;
    let version = term.commit(vec![put("a", None, "1")]).await.unwrap();

    // To delete a user voids its tokens.
    etcd.ctl(&["user", "delete", "adm"]);
    etcd.ctl(&["user", "add", "adm:changed"]);
    etcd.ctl(&["user", "grant-role", "adm", "adm"]);
    assert_says(seat.try_election().await, "invalid user ID or password");
    fs::write(etcd.file("password"), "changed").unwrap();
    soon(term.commit(vec![put("a", Some(version), "2")]))
        .await
        .unwrap();
    term.resign().await;
    assert_eq!(seat.election().await.leader().await.unwrap(), None);

    assert_says(
        Seat::new("b").choose(&format!("etcd://{member}")).await,
        "it needs a user",
    );
    etcd.ctl(&[
        "role",
        "grant-permission",
        "adm",
        "--prefix",
        "read",
        "/adm/",
    ]);
    assert_eq!(contents(&*seat.reader(), "").await, ["a=2"]);
    assert_says(seat.try_election().await, "permission denied");
}

#[tokio::test]
async fn a_command_finds_the_store_by_the_state_directory_and_the_password_in_its_environment() {
    let etcd = Etcd::start_secured(1, Security::Password);
    let seat = Seat::at("a", &etcd.location("")).await;
    seat.found_cluster().await;
    let choice = format!(
        r#"{{"location": "etcd://adm@{}", "answered": true}}"#,
        etcd.addresses()[0]
    );
    fs::write(seat.state.path().join("adm.store"), choice).unwrap();

    let mut events = std::process::Command::new(env!("CARGO_BIN_EXE_adm"));
    events.arg("events").arg("--state").arg(seat.state.path());
    let without = events.env_remove("ADM_ETCD_PASSWORD").output().unwrap();
    assert!(
        String::from_utf8_lossy(&without.stderr).contains("set ADM_ETCD_PASSWORD"),
        "{without:?}"
    );
    let with = events
        .env("ADM_ETCD_PASSWORD", "opensesame")
        .output()
        .unwrap();
    assert!(with.status.success(), "{with:?}");
}
