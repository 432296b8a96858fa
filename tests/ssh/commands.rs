//! Running commands.

use adm::ssh::{Error, Output};
use futures_util::future::join_all;

use crate::fixture::*;

#[tokio::test]
async fn input_output_and_status_arrive() {
    let sshd = Sshd::start("").await;
    let connection = sshd.connection();
    for status in [0, 3] {
        let command = format!("cat; printf '%s' \"it's\" >&2\nexit {status} # comment");
        let output = connection.run(&command, b"a\0b").await.unwrap();
        assert_eq!(
            output,
            Output {
                status,
                stdout: b"a\0b".into(),
                stderr: b"it's".into()
            }
        );
    }
    let input = vec![7; 6 << 20];
    let output = without_hanging(connection.run("cat; head -c 5000000 /dev/zero >&2", &input))
        .await
        .unwrap();
    assert!(output.stdout == input && output.stderr.len() == 5_000_000);
    let output = without_hanging(connection.run("exit 4", &input))
        .await
        .unwrap();
    assert_eq!(output.status, 4);
}

#[tokio::test]
async fn a_killed_command_is_no_success() {
    let sshd = Sshd::start("").await;
    let connection = sshd.connection();
    assert_eq!(connection.run("kill -9 $$", b"").await.unwrap().status, 137);
    let error = connection.run("kill -9 $PPID", b"").await.unwrap_err();
    assert!(matches!(error, Error::CommandCutOff { .. }), "{error}");
}

#[tokio::test]
async fn bad_requests_and_endless_output_leave_the_connection_healthy() {
    let sshd = Sshd::start("").await;
    let connection = sshd.connection();
    for text in ["a\0b", &"x".repeat(40_000)] {
        let error = connection.run(text, b"").await.unwrap_err();
        assert!(matches!(error, Error::InvalidRequest { .. }), "{error}");
        let error = connection.open_unix(text).await.unwrap_err();
        assert!(matches!(error, Error::InvalidRequest { .. }), "{error}");
    }
    let error = without_hanging(connection.run("yes", b""))
        .await
        .unwrap_err();
    assert!(matches!(error, Error::OutputTooLarge { .. }), "{error}");
    connection.run("true", b"").await.unwrap();
    assert_eq!(sshd.logins(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_commands_share_one_connection() {
    for config in ["", "MaxSessions 2"] {
        let sshd = Sshd::start(config).await;
        let connection = sshd.connection();
        let tasks = (0..60).map(|number| {
            let connection = connection.clone();
            tokio::spawn(async move {
                let input = number.to_string().into_bytes();
                assert_eq!(connection.run("cat", &input).await.unwrap().stdout, input);
            })
        });
        without_hanging(join_all(tasks))
            .await
            .into_iter()
            .for_each(Result::unwrap);
        assert_eq!(sshd.logins(), 1);
        assert!(!config.is_empty() || !sshd.log().contains("no more sessions"));
    }
}

#[tokio::test]
async fn commands_can_be_cancelled_at_any_point() {
    let sshd = Sshd::start("").await;
    let connection = sshd.connection();
    for turn in 0..100 {
        tokio::select! {
            output = connection.run("cat", b"x") => assert_eq!(output.unwrap().stdout, b"x"),
            () = async { for _ in 0..turn * 10 { tokio::task::yield_now().await } } => {}
        }
    }
    without_hanging(connection.run("true", b"")).await.unwrap();
    assert_eq!(sshd.logins(), 1);
}

#[tokio::test]
async fn a_cancelled_command_that_never_exits_does_not_block_others() {
    let sshd = Sshd::start("MaxSessions 1").await;
    let connection = sshd.connection();
    // It outlives its connection, so it watches for the fixture's folder to go.
    let marker = sshd.path("started");
    let command = format!(
        "touch {0}; while test -e {0}; do sleep 0.1; done",
        marker.display()
    );
    tokio::select! {
        output = connection.run(&command, b"") => panic!("{output:?}"),
        () = eventually("the command starts", || marker.exists()) => {}
    }
    without_hanging(connection.run("true", b"")).await.unwrap();
}
