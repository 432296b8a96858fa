//! Hosts whose sshd forwards nothing.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::symlink;

use adm::ssh::{Error, Remote};
use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, UnixStream};

use crate::fixture::*;

fn remote(sshd: &Sshd) -> Remote {
    sshd.remote(|_| {}, "127.0.0.1")
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

async fn echo_port() -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (mut input, mut output) = stream.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut input, &mut output).await });
        }
    });
    address
}

/// An sshd whose commands find only `sh`, `cat` and these programs.
async fn with_programs(programs: &[(&str, &str)]) -> (Sshd, TempDir) {
    let folder = TempDir::new().unwrap();
    for (name, path) in [("sh", "/bin/sh"), ("cat", "/bin/cat")]
        .iter()
        .chain(programs)
    {
        symlink(path, folder.path().join(name)).unwrap();
    }
    let path = folder.path().display();
    (
        Sshd::start(&format!(
            "AllowTcpForwarding no\nSetEnv PATH={path} HOME={path}"
        ))
        .await,
        folder,
    )
}

#[tokio::test]
async fn each_relay_carries_both_ways_and_ends_with_either_side() {
    for program in [
        ("bash", "/bin/bash"),
        ("socat", "/usr/bin/socat"),
        ("nc", "/bin/busybox"),
    ] {
        let (sshd, _programs) = with_programs(&[program]).await;
        let (remote, (listener, address)) = (remote(&sshd), listen().await);
        for server_closes in [true, false] {
            let mut channel = remote.open_tcp(address).await.unwrap();
            let (mut peer, _) = without_hanging(listener.accept()).await.unwrap();
            channel.write_u8(0).await.unwrap();
            assert_eq!(without_hanging(peer.read_u8()).await.unwrap(), 0);
            peer.write_u8(255).await.unwrap();
            assert_eq!(without_hanging(channel.read_u8()).await.unwrap(), 255);
            if server_closes {
                drop(peer);
                assert_eq!(
                    without_hanging(channel.read(&mut [0])).await.unwrap(),
                    0,
                    "{program:?}"
                );
            } else {
                drop(channel);
                assert_eq!(
                    without_hanging(peer.read(&mut [0])).await.unwrap(),
                    0,
                    "{program:?}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_relay_that_fails_says_why() {
    // Bound but not listening, so that no other test can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    for (programs, cause) in [
        (&[("bash", "/bin/bash")][..], &["connection refused"][..]),
        (&[], &["does not forward", "none of bash"]),
    ] {
        let (sshd, _programs) = with_programs(programs).await;
        let error = remote(&sshd)
            .open_tcp(socket.local_addr().unwrap())
            .await
            .unwrap_err();
        assert_eq!(
            matches!(error, Error::RelayFailed { .. }),
            programs.is_empty(),
            "{error}"
        );
        assert_mentions(&error.to_string(), cause);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn relays_beyond_max_sessions_get_another_connection_and_starve_no_command() {
    for (limit, most_logins) in [("", 4), ("MaxSessions 2", 24)] {
        let sshd = Sshd::start(&format!("DisableForwarding yes\n{limit}")).await;
        let (remote, echo) = (remote(&sshd), echo_port().await);
        let channels = without_hanging(join_all((0..18).map(|_| remote.open_tcp(echo)))).await;
        assert_eq!(
            without_hanging(remote.run_script(b"echo in"))
                .await
                .unwrap()
                .stdout,
            b"in\n"
        );
        let mut channels: Vec<_> = channels.into_iter().map(Result::unwrap).collect();
        for channel in &mut channels {
            ping(channel).await;
        }
        assert!(sshd.logins() <= most_logins, "{}", sshd.log());
        assert!(!limit.is_empty() || !sshd.log().contains("no more sessions"));
        drop(channels);
        eventually("the extra connections close", || sshd.connections() == 1).await;
    }
}

async fn answer_once_then_echo(mut stream: UnixStream) -> std::io::Result<u64> {
    let mut request = Vec::new();
    while !request.ends_with(b"\r\n\r\n") {
        request.push(stream.read_u8().await?);
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let (mut input, mut output) = stream.into_split();
    tokio::io::copy(&mut input, &mut output).await
}

#[tokio::test]
async fn docker_is_reached_through_its_client_and_a_failure_lists_each_way() {
    let sshd = Sshd::start("AllowStreamLocalForwarding no").await;
    let remote = remote(&sshd);
    let (listener, socket) = sshd.listen("docker's $socket");
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer_once_then_echo(stream));
        }
    });
    let missing = sshd.path("missing").display().to_string();
    let error = remote.open_docker(&missing).await.unwrap_err().to_string();
    assert_mentions(
        &error,
        &["forwarding", "dial-stdio` as root: ", "no such file"],
    );
    ping(&mut remote.open_docker(&socket).await.unwrap()).await;
    assert_eq!(
        sshd.logins(),
        2,
        "a session that finds no Docker is given up for a fresh one"
    );
}

#[tokio::test]
async fn commands_and_relays_work_with_tcsh_as_the_login_shell() {
    let sshd = Sshd::start(
        "DisableForwarding yes\nForceCommand cd && exec tcsh -c \"$SSH_ORIGINAL_COMMAND\"",
    )
    .await;
    let remote = remote(&sshd);
    assert_eq!(
        remote
            .run_script(b"echo 'a!b'\necho c")
            .await
            .unwrap()
            .stdout,
        b"a!b\nc\n"
    );
    ping(&mut remote.open_tcp(echo_port().await).await.unwrap()).await;
    assert!(!sshd.path("3").exists());
}

#[tokio::test]
async fn root_needs_no_sudo() {
    let (sshd, programs) = with_programs(&[("id", "/usr/bin/id")]).await;
    assert!(!fs::exists(programs.path().join("sudo")).unwrap());
    let remote = sshd.remote(|access| access.sudo = Some(true), "127.0.0.1");
    assert_eq!(
        remote
            .run_script(b"command -v sudo || id -u")
            .await
            .unwrap()
            .stdout,
        b"0\n"
    );
}
