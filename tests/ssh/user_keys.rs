//! Logging in with keys from files and from the agent.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use adm::ssh::{Error, Keys, Pool, Settings, resolve};
use adm_controllers::model::host::SshAccess;
use futures_util::future::join_all;

use crate::fixture::*;

const SHA2_ONLY: &str =
    "PubkeyAcceptedAlgorithms ssh-ed25519,ecdsa-sha2-nistp*,rsa-sha2-512,rsa-sha2-256";

async fn log_in_with(sshd: &Sshd, key: &Path) -> Result<(), Error> {
    log_in(Settings {
        keys: Keys::Only(key.to_owned()),
        ..sshd.settings()
    })
    .await
}

/// The agent and passphrases come from the environment, which only a new process can be given.
pub const CHILD: [&str; 4] = [
    "--exact",
    "user_keys::child_login",
    "--ignored",
    "--nocapture",
];

pub fn prepare_child<'a>(
    child: &'a mut Command,
    sshd: &Sshd,
    key: Option<&Path>,
) -> &'a mut Command {
    child
        .stdin(Stdio::null())
        .env_remove("ADM_SSH_PASSPHRASE")
        .env_remove("SSH_ASKPASS")
        .env_remove("SSH_ASKPASS_REQUIRE")
        .env("HOME", sshd.path(""))
        .env("SSH_AUTH_SOCK", sshd.path("agent"))
        .env("ADM_TEST_PORT", sshd.port.to_string())
        .envs(key.map(|key| ("ADM_TEST_KEY", key)))
}

fn log_in_from_child(sshd: &Sshd, key: Option<&Path>) -> String {
    stdout_of(prepare_child(
        Command::new(env::current_exe().unwrap()).args(CHILD),
        sshd,
        key,
    ))
}

#[tokio::test]
#[ignore = "not a test: the other tests run it as a child process"]
async fn child_login() {
    let Ok(port) = env::var("ADM_TEST_PORT") else {
        return;
    };
    let access = SshAccess {
        hostname: "127.0.0.1".into(),
        port: port.parse().ok(),
        key_file: env::var("ADM_TEST_KEY").ok(),
        known_hosts_file: Some("known_hosts".into()),
        ..SshAccess::default()
    };
    let settings = resolve(&access, &client(&env::home_dir().unwrap())).unwrap();
    let logins = env::var("ADM_TEST_LOGINS").map_or(1, |count| count.parse().unwrap());
    for outcome in join_all((0..logins).map(|_| log_in(settings.clone()))).await {
        match outcome {
            Ok(()) => println!("logged in"),
            Err(error) => println!("needs person: {}; {error}", error.needs_person()),
        }
    }
}

#[tokio::test]
async fn each_key_type_works_from_a_file() {
    let sshd = Sshd::start(SHA2_ONLY).await;
    for key_type in KEY_TYPES {
        for format in ["RFC4716", "PEM"] {
            let key =
                sshd.authorized_key(&format!("{key_type}{format}"), key_type, &["-m", format]);
            fs::remove_file(key.with_added_extension("pub")).unwrap();
            log_in_with(&sshd, &key).await.unwrap();
        }
    }
}

#[tokio::test]
async fn each_key_type_works_from_the_agent_after_a_wrong_key() {
    let sshd = Sshd::start(SHA2_ONLY).await;
    let _agent = start_agent(&sshd).await;
    generate_key(&sshd.path("wrong"), "rsa", &[]);
    for key_type in KEY_TYPES {
        ssh_add(&sshd, "-D");
        ssh_add(&sshd, sshd.path("wrong"));
        ssh_add(&sshd, sshd.authorized_key(key_type, key_type, &[]));
        assert_mentions(&log_in_from_child(&sshd, None), &["logged in"]);
    }
}

#[tokio::test]
async fn an_encrypted_key_is_taken_from_the_agent() {
    let sshd = Sshd::start("MaxAuthTries 1").await;
    let _agent = start_agent(&sshd).await;
    generate_key(&sshd.path("wrong"), "ed25519", &[]);
    for format in ["RFC4716", "PEM"] {
        let key = sshd.authorized_key(format, "ecdsa", &[]);
        ssh_add(&sshd, sshd.path("wrong"));
        ssh_add(&sshd, &key);
        let encrypt = ["-p", "-a", "1", "-N", "passphrase", "-m", format, "-f"];
        stdout_of(Command::new("ssh-keygen").args(encrypt).arg(&key));
        assert_mentions(&log_in_from_child(&sshd, Some(&key)), &["logged in"]);
        ssh_add(&sshd, "-D");
        let report = log_in_from_child(&sshd, Some(&key));
        assert_mentions(&report, &["person: true", "encrypted", "does not hold"]);
    }
}

#[tokio::test]
async fn default_files_are_tried_without_an_agent() {
    let sshd = Sshd::start("").await;
    fs::create_dir(sshd.path(".ssh")).unwrap();
    generate_key(&sshd.path(".ssh/id_ed25519"), "ed25519", &[]);
    let report = log_in_from_child(&sshd, None);
    assert_mentions(
        &report,
        &[
            "person: true",
            "agent: unavailable",
            "id_ed25519: refused",
            "id_rsa",
        ],
    );
    sshd.authorized_key(".ssh/id_rsa", "rsa", &[]);
    assert_mentions(&log_in_from_child(&sshd, None), &["logged in"]);
}

#[tokio::test]
async fn too_many_wrong_keys_need_a_person() {
    let sshd = Sshd::start("MaxAuthTries 2").await;
    let _agent = start_agent(&sshd).await;
    for name in ["a", "b", "c"] {
        generate_key(&sshd.path(name), "ed25519", &[]);
        ssh_add(&sshd, sshd.path(name));
    }
    let first = fingerprint(&sshd.path("a"));
    assert_mentions(
        &log_in_from_child(&sshd, None),
        &["person: true", "MaxAuthTries", &first],
    );
}

#[tokio::test]
async fn a_missing_or_malformed_key_needs_a_person() {
    let sshd = Sshd::start("").await;
    fs::write(sshd.path("malformed"), "not a key").unwrap();
    for name in ["missing", "malformed"] {
        let error = log_in_with(&sshd, &sshd.path(name)).await.unwrap_err();
        assert!(matches!(error, Error::UnusableKey { .. }), "{error}");
        assert!(error.needs_person());
    }
}

#[tokio::test]
async fn a_refused_key_is_not_tried_again_until_a_person_asks() {
    let (sshd, pool) = (Sshd::start("").await, Pool::default());
    let authorized = fs::read(sshd.path("authorized_keys")).unwrap();
    fs::write(sshd.path("authorized_keys"), "").unwrap();
    let connection = pool.connection(sshd.settings());
    assert!(
        connection
            .run("true", b"")
            .await
            .unwrap_err()
            .needs_person()
    );
    fs::write(sshd.path("authorized_keys"), authorized).unwrap();
    for _ in 0..12 {
        connection.run("true", b"").await.unwrap_err();
    }
    assert_eq!(sshd.logins(), 0);
    pool.forget_failures();
    connection.run("true", b"").await.unwrap();
}
