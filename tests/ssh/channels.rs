//! Forwarded sockets.

use std::time::Duration;

use adm::ssh::{Channel, Error};
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::fixture::*;

/// Sends `mebibytes` through an echoing channel and checks all that comes back.
async fn echo_in_bulk(channel: Channel, mebibytes: u8) {
    let (mut input, mut output) = tokio::io::split(channel);
    let pattern: Vec<u8> = (0..1 << 20).map(|_| fastrand::u8(..)).collect();
    let block = |number| [&[number], &pattern[1..]].concat();
    let send = async {
        for number in 0..mebibytes {
            output.write_all(&block(number)).await.unwrap();
        }
        output.shutdown().await.unwrap();
    };
    let check = async {
        let mut received = vec![0; pattern.len()];
        for number in 0..mebibytes {
            input.read_exact(&mut received).await.unwrap();
            assert!(received == block(number), "block {number} differs");
        }
        assert_eq!(input.read(&mut received).await.unwrap(), 0);
    };
    tokio::join!(send, check);
}

/// Returns sshd's log.
async fn transfer_beside_small_calls(config: &str, mebibytes: u8) -> String {
    let sshd = Sshd::start(config).await;
    let (connection, echo) = (sshd.connection(), sshd.echo_socket());
    let bulk = connection.open_unix(&echo).await.unwrap();
    let bulk = tokio::spawn(without_hanging(echo_in_bulk(bulk, mebibytes)));
    let small_calls = |_| async {
        while !bulk.is_finished() {
            ping(&mut connection.open_unix(&echo).await.unwrap()).await;
            assert_eq!(connection.run("cat", b"x").await.unwrap().stdout, b"x");
        }
    };
    without_hanging(futures_util::future::join_all((0..8).map(small_calls))).await;
    bulk.await.unwrap();
    assert_eq!(sshd.logins(), 1);
    sshd.log()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_transfer_runs_beside_small_calls() {
    transfer_beside_small_calls("", 128).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn traffic_survives_rekeying() {
    for cipher in [
        "aes256-gcm@openssh.com",
        "chacha20-poly1305@openssh.com",
        "aes128-ctr",
    ] {
        // Much lower, and sshd re-keys after every packet and does little else.
        let config = format!("RekeyLimit 4M\nLogLevel DEBUG1\nCiphers {cipher}");
        let log = transfer_beside_small_calls(&config, 32).await;
        assert!(log.matches("SSH2_MSG_NEWKEYS received").count() > 3);
    }
}

#[tokio::test]
async fn a_stalled_channel_pushes_back_and_blocks_no_other() {
    let sshd = Sshd::start("").await;
    let (connection, echo) = (sshd.connection(), sshd.echo_socket());
    let mut stalled = connection.open_unix(&echo).await.unwrap();
    let mut written = 0;
    while let Ok(length) = timeout(Duration::from_millis(300), stalled.write(&[1; 65_536])).await {
        written += length.unwrap();
        assert!(written < 32 << 20, "nothing pushes back");
    }
    without_hanging(echo_in_bulk(connection.open_unix(&echo).await.unwrap(), 4)).await;
    stalled.shutdown().await.unwrap();
    let echoed = without_hanging(stalled.read_to_end(&mut Vec::new())).await;
    assert_eq!(echoed.unwrap(), written);
}

#[tokio::test]
async fn refusals_leave_the_connection_healthy() {
    let sshd = Sshd::start("").await;
    let connection = sshd.connection();
    // Bound but not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let missing = sshd.path("missing").display().to_string();
    for _ in 0..50 {
        let closed = connection.open_tcp(address).await.unwrap_err();
        assert_eq!(closed.to_string(), "connection refused");
        let absent = connection.open_unix(&missing).await.unwrap_err();
        assert!(matches!(absent, Error::ChannelRefused { .. }), "{absent}");
        assert!(!closed.needs_person() && !absent.needs_person());
    }
    let listener: TcpListener = socket.listen(1).unwrap();
    let mut channel = connection.open_tcp(address).await.unwrap();
    listener
        .accept()
        .await
        .unwrap()
        .0
        .write_all(b"up")
        .await
        .unwrap();
    let mut text = String::new();
    without_hanging(channel.read_to_string(&mut text))
        .await
        .unwrap();
    assert_eq!((text.as_str(), sshd.logins()), ("up", 1));
}

#[tokio::test]
async fn dropped_channels_are_flushed_and_closed_on_the_host() {
    let sshd = Sshd::start("").await;
    let connection = sshd.connection();
    let (listener, path) = sshd.listen("socket");
    for shut_down_first in [false, true] {
        let mut channel = connection.open_unix(&path).await.unwrap();
        channel.write_all(&[1; 100_000]).await.unwrap();
        if shut_down_first {
            channel.shutdown().await.unwrap();
        }
        drop(channel);
        let (mut peer, _) = listener.accept().await.unwrap();
        let received = without_hanging(peer.read_to_end(&mut Vec::new())).await;
        assert_eq!(received.unwrap(), 100_000);
        without_hanging(async { while peer.write_all(b"anyone?").await.is_ok() {} }).await;
    }
    assert_eq!(sshd.logins(), 1);
}

#[tokio::test]
async fn a_cancelled_open_is_closed_on_the_host() {
    let sshd = Sshd::start("").await;
    let connection = sshd.connection();
    let (listener, path) = sshd.listen("socket");
    let mut open = Box::pin(connection.open_unix(&path));
    assert!((&mut open).now_or_never().is_none());
    let (mut peer, _) = without_hanging(listener.accept()).await.unwrap();
    drop(open);
    assert_eq!(without_hanging(peer.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn the_connection_lives_as_long_as_its_last_channel() {
    let sshd = Sshd::start("").await;
    let mut channel = sshd
        .connection()
        .open_unix(&sshd.echo_socket())
        .await
        .unwrap();
    ping(&mut channel).await;
    assert_eq!(sshd.connections(), 1);
    drop(channel);
    eventually("the connection closes", || sshd.connections() == 0).await;
}
