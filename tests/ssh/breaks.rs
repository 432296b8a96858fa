//! Hosts that are down, killed or frozen.

use std::time::Duration;

use adm::ssh::{Connection, Error};
use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::fixture::*;

#[tokio::test]
async fn a_closed_port_needs_no_person() {
    let folder = TempDir::new().unwrap();
    // Bound but not listening, so that nothing else can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = socket.local_addr().unwrap().port();
    let error = log_in(settings(folder.path(), port)).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }), "{error}");
    assert!(!error.needs_person());
}

#[tokio::test]
async fn a_killed_connection_fails_its_users_and_is_replaced() {
    let sshd = Sshd::start("").await;
    let (connection, echo) = (sshd.connection(), sshd.echo_socket());
    let mut channel = connection.open_unix(&echo).await.unwrap();
    // The command's shell is a child of the wrapper, whose parent serves the connection.
    let kill = "kill -9 $(ps -o ppid= -p $PPID)";
    let error = without_hanging(connection.run(kill, b""))
        .await
        .unwrap_err();
    assert!(matches!(error, Error::ConnectionLost { .. }), "{error}");
    without_hanging(channel.read(&mut [0])).await.unwrap_err();
    ping(&mut connection.open_unix(&echo).await.unwrap()).await;

    sshd.signal_connections("KILL");
    ping(&mut connection.open_unix(&echo).await.unwrap()).await;
    assert_eq!(sshd.logins(), 3);
}

/// These all wait for long deadlines, so they wait together.
#[tokio::test]
async fn deadlines() {
    without_hanging(async {
        tokio::join!(
            a_frozen_host_is_noticed(false),
            a_frozen_host_is_noticed(true),
            an_idle_connection_stays_up(),
            callers_share_one_attempt_on_a_silent_server(),
            a_stuck_open_spares_other_channels(),
        )
    })
    .await;
}

async fn a_frozen_host_is_noticed(while_uploading: bool) {
    let sshd = Sshd::start("").await;
    let (connection, echo) = (sshd.connection(), sshd.echo_socket());
    let mut channel = connection.open_unix(&echo).await.unwrap();
    sshd.signal_connections("STOP");
    while while_uploading && channel.write_all(&[0; 65_536]).await.is_ok() {}
    let error = channel.read(&mut [0]).await.unwrap_err();
    assert!(error.to_string().contains("no answer"), "{error}");
    ping(&mut connection.open_unix(&echo).await.unwrap()).await;
}

async fn an_idle_connection_stays_up() {
    let sshd = Sshd::start("ClientAliveInterval 3\nRekeyLimit default 4").await;
    let (busy, empty, echo) = (sshd.connection(), sshd.connection(), sshd.echo_socket());
    let mut channel = busy.open_unix(&echo).await.unwrap();
    empty.run("true", b"").await.unwrap();
    tokio::time::sleep(Duration::from_secs(19)).await;
    ping(&mut channel).await;
    empty.run("true", b"").await.unwrap();
    assert_eq!(sshd.logins(), 2, "{}", sshd.log());
}

async fn callers_share_one_attempt_on_a_silent_server() {
    let folder = TempDir::new().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let connection = Connection::new(settings(
        folder.path(),
        listener.local_addr().unwrap().port(),
    ));
    for outcome in join_all((0..5).map(|_| connection.run("true", b""))).await {
        assert!(
            matches!(outcome, Err(Error::Unreachable { .. })),
            "{outcome:?}"
        );
    }
    let listener = listener.into_std().unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}

async fn a_stuck_open_spares_other_channels() {
    let sshd = Sshd::start("").await;
    let (connection, echo) = (sshd.connection(), sshd.echo_socket());
    let mut channel = connection.open_unix(&echo).await.unwrap();
    // Linux ignores connections to a listener whose queue is full.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let listener = socket.listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let _filler = TcpStream::connect(address).await.unwrap();

    let (stuck, queued) = tokio::join!(connection.open_tcp(address), connection.open_unix(&echo));
    assert!(
        matches!(stuck, Err(Error::OpenTimedOut { .. })),
        "{stuck:?}"
    );
    ping(&mut queued.unwrap()).await;
    ping(&mut channel).await;
}
