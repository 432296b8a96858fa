//! ssh and https, with the user's own credentials, which adm never shows.

use std::fs;
use std::future::IntoFuture;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use adm::source::git::Url;
use adm_rig::eventually;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Process, Team, assert_mentions, generate_key, succeed};
use crate::fixture::{DEADLINE, put};

#[test]
fn ssh_uses_the_users_key_and_asks_nothing_about_an_unknown_host() {
    let mut team = Team::new();
    let commit = team.repository.publish("Begin");
    let root = team.temp.path().display().to_string();
    let host_key = generate_key(&team.path("host"));
    generate_key(&team.path("user"));
    fs::create_dir_all("/run/sshd").unwrap();
    put(
        team.path("sshd"),
        format!("HostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\nStrictModes no\n"),
    );
    let proxy = format!("ProxyCommand /usr/sbin/sshd -i -f {root}/sshd -E {root}/sshd.log");
    put(
        team.path("ssh"),
        format!("{proxy}\nIdentityFile {root}/user\nUserKnownHostsFile {root}/known\n"),
    );
    put(
        team.path("home/.gitconfig"),
        format!("[core]\nsshCommand = ssh -F {root}/ssh\n"),
    );

    team.serve_from(
        &format!("ssh://localhost{root}/origin.git"),
        &["--interval=1h"],
    );
    assert_mentions(&team.run(1, &["wait"]), &["Host key verification failed"]);
    put(team.path("known"), format!("localhost {host_key}"));
    team.run(1, &["wait", "--timeout=0s"]);
    team.until_applied(&commit);

    let next = team.publish_level("info");
    team.serve_from(&format!("localhost:{root}/origin.git"), &[]);
    team.until_applied(&next);
}

#[test]
fn https_takes_a_credential_helper_or_a_password_in_the_url_and_shows_neither() {
    let mut team = Team::new();
    let root = team.temp.path().to_owned();
    let files = async move |uri: Uri, headers: HeaderMap| {
        let expected = format!("Basic {}", BASE64_STANDARD.encode("deployer:hunter2"));
        if headers
            .get(header::AUTHORIZATION)
            .is_none_or(|given| *given != expected)
        {
            return (
                StatusCode::UNAUTHORIZED,
                [(header::WWW_AUTHENTICATE, "Basic realm=\"git\"")],
            )
                .into_response();
        }
        fs::read(root.join(&uri.path()[1..]))
            .map_err(|_| StatusCode::NOT_FOUND)
            .into_response()
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let plain = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let forward = format!("TCP:{}", plain.local_addr().unwrap());
    runtime.spawn(axum::serve(plain, axum::Router::new().fallback(files)).into_future());

    let request = "req -x509 -nodes -newkey ed25519 -keyout key -out cert -subj /CN=git -addext subjectAltName=IP:127.0.0.1";
    succeed(
        Command::new("openssl")
            .args(request.split(' '))
            .current_dir(team.temp.path()),
    );
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let listen = format!(
        "OPENSSL-LISTEN:{},bind=127.0.0.1,reuseaddr,fork,cert=cert,key=key,verify=0",
        address.port()
    );
    let mut socat = Command::new("socat");
    let _tls = Process(
        socat
            .args([listen, forward])
            .current_dir(team.temp.path())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually("socat listens", DEADLINE, || {
        TcpStream::connect(address).map_err(|error| error.to_string())
    });
    team.environment
        .push(("GIT_SSL_CAINFO", team.path("cert").into()));
    let publish = |team: &Team, level| {
        let commit = team.publish_level(level);
        team.repository
            .git(&["--git-dir", team.repository.url(), "update-server-info"]);
        commit
    };

    let (first, mut shown) = (publish(&team, "warn"), String::new());
    for (user, complaint) in [
        ("", "prompts disabled"),
        ("hunter2@", "prompts disabled"),
        ("deployer:hunter3@", "Authentication failed"),
    ] {
        team.serve_from(&format!("https://{user}{address}/origin.git"), &[]);
        shown += &team.run(1, &["wait"]);
        assert_mentions(&team.run(0, &["status"]), &[complaint]);
    }
    team.serve_from(
        &format!("https://deployer:hunter2@{address}/origin.git"),
        &[],
    );
    shown += &team.until_applied(&first).to_string();

    let second = publish(&team, "info");
    put(
        team.path("home/.gitconfig"),
        "[credential]\nhelper = store\n",
    );
    put(
        team.path("home/.git-credentials"),
        format!("https://deployer:hunter2@{address}\n"),
    );
    team.serve_from(&format!("https://{address}/origin.git"), &[]);
    team.until_applied(&second);

    shown += &(team.run(0, &["events"]) + &fs::read_to_string(team.path("log")).unwrap());
    assert!(
        !shown.contains("hunter") && !shown.contains("deployer"),
        "{shown}"
    );
    let stored = Command::new("grep")
        .args(["-rlD", "skip", "hunter"])
        .arg(team.path("state"))
        .output()
        .unwrap();
    assert_eq!(stored.status.code(), Some(1), "{stored:?}");
}

#[test]
fn credentials_are_masked_however_they_are_written() {
    for (given, shown) in [
        (
            "https://ada:p%40ss@example.com/x.git",
            "https://***@example.com/x.git",
        ),
        (
            "https://ada:p@ss/word@example.com/x.git",
            "https://***@example.com/x.git",
        ),
        (
            "https://example.com/x.git?token=word",
            "https://example.com/x.git",
        ),
        (
            "ssh://ada:word@example.com/x.git",
            "ssh://***@example.com/x.git",
        ),
        ("ssh://git@example.com/x.git", "ssh://git@example.com/x.git"),
        ("git@example.com:x.git", "git@example.com:x.git"),
        ("file:///srv/a@b.git", "file:///srv/a@b.git"),
    ] {
        let url: Url = given.parse().unwrap();
        assert_eq!(url.to_string(), shown);
        let scrubbed = url.scrub(&format!(
            "fatal: '{given}' or '{}'",
            given.replace("%40", "@")
        ));
        assert!(
            ["ada", "p@", "%40", "word"]
                .iter()
                .all(|secret| !scrubbed.contains(secret)),
            "{scrubbed}"
        );
        assert!(scrubbed.starts_with("fatal: "), "{scrubbed}");
    }
}
