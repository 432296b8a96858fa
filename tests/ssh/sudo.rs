//! Users other than root, on a test host.

use std::sync::Arc;

use adm::ssh::{Error, Pool, Remote};
use adm_controllers::model::host::SshAccess;
use adm_rig::{Lab, Rights};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::fixture::*;

const SOCKET: &str = "/var/run/docker.sock";

fn remote(lab: &Lab, user: &str, sudo: Option<bool>) -> Remote {
    let access = SshAccess {
        hostname: lab.host(1).ip().to_string(),
        user: Some(user.into()),
        key_file: Some(lab.key_file().display().to_string()),
        known_hosts_file: Some(lab.known_hosts_file().display().to_string()),
        sudo,
        ..SshAccess::default()
    };
    Remote::new(Arc::new(access), client(lab.dir()), Pool::default())
}

async fn whoami(remote: &Remote) -> String {
    String::from_utf8(remote.run_script(b"id -un").await.unwrap().stdout).unwrap()
}

async fn assert_reaches_docker(remote: &Remote) {
    let mut channel = remote.open_docker(SOCKET).await.unwrap();
    channel
        .write_all(b"GET /_ping HTTP/1.0\r\n\r\n")
        .await
        .unwrap();
    let mut reply = String::new();
    without_hanging(channel.read_to_string(&mut reply))
        .await
        .unwrap();
    assert!(reply.ends_with("\r\n\r\nOK"), "{reply}");
}

#[tokio::test]
async fn sudo_is_used_where_it_works_and_is_allowed() {
    let lab = Lab::start(1);
    for (user, rights) in [
        ("ops", Rights::Sudo),
        ("member", Rights::Docker),
        ("guest", Rights::None),
    ] {
        lab.host(1).add_user(user, rights);
    }
    for (user, sudo, runs_as) in [
        ("ops", None, "root\n"),
        ("ops", Some(true), "root\n"),
        ("member", None, "member\n"),
    ] {
        let remote = remote(&lab, user, sudo);
        assert_eq!(whoami(&remote).await, runs_as);
        assert_reaches_docker(&remote).await;
    }

    let forbidden = remote(&lab, "ops", Some(false));
    assert_eq!(whoami(&forbidden).await, "ops\n");
    let error = forbidden.open_docker(SOCKET).await.unwrap_err().to_string();
    assert_mentions(
        &error,
        &[
            "forwarding /var/run/docker.sock as ops",
            "`ssh.sudo` is false",
            "permission denied",
        ],
    );

    let error = remote(&lab, "guest", Some(true))
        .run_script(b"")
        .await
        .unwrap_err();
    assert!(
        matches!(error, Error::SudoRefused { .. }) && error.needs_person(),
        "{error}"
    );

    let guest = remote(&lab, "guest", None);
    let error = guest.open_docker(SOCKET).await.unwrap_err().to_string();
    assert_mentions(
        &error,
        &[
            "dial-stdio",
            "as guest without sudo",
            "a password is required",
        ],
    );
    let failed = guest.run_script(b"mkdir /var/lib/cubefs/x").await.unwrap();
    assert_mentions(
        &String::from_utf8_lossy(&failed.stderr),
        &["Permission denied", "as guest without sudo"],
    );
    lab.host(1)
        .sh("echo 'guest ALL=(ALL) NOPASSWD: ALL' >>/run/accounts/sudoers");
    assert_reaches_docker(&guest).await;
}
