//! Jump hosts, and the config file that names them.

use adm_controllers::model::host::SshAccess;

use std::fs;
use std::time::Duration;

use adm::ssh::{Error, Pool, Settings};
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::fixture::*;

fn behind(jump: Settings, target: Settings) -> Settings {
    Settings {
        jump: Some(Box::new(jump)),
        ..target
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn hosts_share_one_connection_to_their_jump_host_also_after_a_break() {
    let (bastion, pool) = (Sshd::start("").await, Pool::default());
    let hosts = join_all((0..12).map(|_| Sshd::start(""))).await;
    let connections: Vec<_> = hosts
        .iter()
        .map(|host| pool.connection(behind(bastion.settings(), host.settings())))
        .collect();
    for round in 1..=2 {
        for output in without_hanging(join_all(
            connections.iter().map(|host| host.run("cat", b"x")),
        ))
        .await
        {
            assert_eq!(output.unwrap().stdout, b"x");
        }
        assert_eq!(bastion.logins(), round);
        bastion.signal_connections("KILL");
        eventually("the hosts notice", || {
            hosts.iter().all(|host| host.connections() == 0)
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chain_carries_bulk_data_and_closes_with_its_last_user() {
    let [first, second, target] = [
        Sshd::start("").await,
        Sshd::start("").await,
        Sshd::start("").await,
    ];
    let connection = Pool::default().connection(behind(
        behind(first.settings(), second.settings()),
        target.settings(),
    ));
    let input: Vec<u8> = (0..8 << 20).map(|_| fastrand::u8(..)).collect();
    assert!(
        without_hanging(connection.run("cat", &input))
            .await
            .unwrap()
            .stdout
            == input
    );
    assert_eq!(
        [first.logins(), second.logins(), target.logins()],
        [1, 1, 1]
    );
    drop(connection);
    eventually("all close", || {
        first.connections() + second.connections() + target.connections() == 0
    })
    .await;
}

#[tokio::test]
async fn the_host_key_of_each_hop_is_verified() {
    let hops = join_all((0..3).map(|_| Sshd::start(""))).await;
    for (index, hop) in hops.iter().enumerate().rev() {
        fs::write(hop.path("known_hosts"), "").unwrap();
        let logins = hop.logins();
        let error = log_in(hops.iter().map(Sshd::settings).reduce(behind).unwrap())
            .await
            .unwrap_err();
        assert!(error.needs_person(), "{index}: {error}");
        assert_mentions(
            &error.to_string(),
            &[&fingerprint(&hop.path("host_ed25519")), "jump host root@"],
        );
        assert_eq!(hop.logins(), logins);
    }
}

#[tokio::test]
async fn a_jump_host_that_does_not_forward_needs_a_person() {
    let bastion = Sshd::start("AllowTcpForwarding no").await;
    let target = Sshd::start("").await;
    let error = log_in(behind(bastion.settings(), target.settings()))
        .await
        .unwrap_err();
    assert!(
        matches!(error, Error::Jump { .. }) && error.needs_person(),
        "{error}"
    );
    assert_mentions(
        &error.to_string(),
        &[
            "AllowTcpForwarding",
            &format!("root@[127.0.0.1]:{}", bastion.port),
        ],
    );
}

#[tokio::test]
async fn silent_hosts_behind_a_jump_host_keep_no_other_from_connecting() {
    let bastion = Sshd::start("").await;
    let target = Sshd::start("").await;
    let pool = Pool::default();
    // Linux ignores connections to a listener whose queue is full.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let listener = socket.listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let _filler = TcpStream::connect(address).await.unwrap();
    let silent = ["a", "b"].map(|user| {
        let settings = Settings {
            port: address.port(),
            user: user.into(),
            ..target.settings()
        };
        let connection = pool.connection(behind(bastion.settings(), settings));
        tokio::spawn(async move { connection.run("true", b"").await })
    });
    eventually("the jump host is in use", || bastion.logins() > 0).await;

    let connection = pool.connection(behind(bastion.settings(), target.settings()));
    without_hanging(connection.run("true", b"")).await.unwrap();
    assert!(!silent[1].is_finished());
    for outcome in join_all(silent).await {
        assert_mentions(
            &outcome.unwrap().unwrap_err().to_string(),
            &["jump host", "did not open"],
        );
    }
}

#[tokio::test]
async fn a_config_file_gives_the_way_and_is_read_again_after_a_failure() {
    let (bastion, target) = (Sshd::start("").await, Sshd::start("").await);
    let block = |name, sshd: &Sshd, more| {
        let (port, key, known) = (sshd.port, sshd.path("user"), sshd.path("known_hosts"));
        format!(
            "Host {name}\nPort {port}\nIdentityFile {key:?}\nUserKnownHostsFile ~/empty {known:?}\n{more}\n"
        )
    };
    fs::create_dir_all(target.path(".ssh/conf.d")).unwrap();
    let write = |name: &str, text: &str| fs::write(target.path(".ssh").join(name), text).unwrap();
    let folder = target.path(".ssh/conf.d");
    write(
        "config",
        &format!(
            "Include {}/*\nHost *\nHostName 127.0.0.1\nIdentitiesOnly yes\n",
            folder.display()
        ),
    );
    write("conf.d/.store.swp", "Port many");
    write("conf.d/store", &block("store-*", &target, "ProxyJump gate"));
    write("conf.d/gate", &block("gate", &bastion, "User nobody-here"));

    let remote = target.remote(|access| *access = SshAccess::default(), "store-1");
    let error = remote.run_script(b"").await.unwrap_err().to_string();
    assert_mentions(
        &error,
        &[
            "as nobody-here",
            "`Host gate` at",
            "conf.d/gate:1",
            "conf.d/store:1",
            "user: refused",
        ],
    );
    write("conf.d/gate", &block("gate", &bastion, "Port many"));
    assert_mentions(
        &remote.run_script(b"").await.unwrap_err().to_string(),
        &["conf.d/gate line 5", "Bad port"],
    );
    write("conf.d/gate", &block("gate", &bastion, ""));
    assert_eq!(remote.run_script(b"echo in").await.unwrap().stdout, b"in\n");
    assert_eq!((bastion.logins(), target.logins()), (1, 1));

    let remote = target.remote(
        |access| access.config_file = Some("missing".into()),
        "127.0.0.1",
    );
    let error = remote.run_script(b"").await.unwrap_err();
    assert!(
        matches!(error, Error::UnusableConfig { .. }) && error.needs_person(),
        "{error}"
    );
}

/// Takes one of the places that MaxStartups allows, until it is dropped.
async fn linger_before_login(sshd: &Sshd) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", sshd.port)).await.unwrap();
    assert_eq!(stream.read_u8().await.unwrap(), b'S');
    stream
}

#[tokio::test]
async fn a_login_that_max_startups_turns_away_is_tried_again() {
    let sshd = Sshd::start("MaxStartups 1").await;
    let mut other = linger_before_login(&sshd).await;
    let error = log_in(sshd.settings()).await.unwrap_err();
    assert!(
        !error.needs_person() && error.to_string().contains("MaxStartups"),
        "{error}"
    );
    let leave = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        other.shutdown().await.unwrap();
    };
    tokio::join!(log_in(sshd.settings()), leave).0.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn many_logins_to_one_sshd_stay_below_stock_max_startups() {
    let (sshd, pool) = (Sshd::start("MaxStartups 10:30:100").await, Pool::default());
    let distinct = |number: usize| Settings {
        origin: vec![number.to_string()],
        ..sshd.settings()
    };
    let connections: Vec<_> = (0..30)
        .map(|number| pool.connection(distinct(number)))
        .collect();
    for output in
        without_hanging(join_all(connections.iter().map(|one| one.run("true", b"")))).await
    {
        output.unwrap();
    }
    assert_eq!(sshd.logins(), 30);
    assert!(!sshd.log().contains("MaxStartups"), "{}", sshd.log());
}
