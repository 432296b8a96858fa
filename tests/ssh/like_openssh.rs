//! Where `ssh HOST` gets in without a prompt, adm does, and where it refuses, adm refuses. Each case runs both.

use std::fs;
use std::process::Command;

use adm::ssh::resolve;
use adm_controllers::model::host::SshAccess;

use crate::fixture::*;

/// In all texts, `DIR` is the sshd's folder and `PORT` its port.
fn write(sshd: &Sshd, name: &str, text: &str) {
    let folder = sshd.path("").display().to_string();
    let text = text
        .replace("DIR/", &folder)
        .replace("PORT", &sshd.port.to_string());
    fs::write(sshd.path(name), text).unwrap();
}

async fn assert_both(gets_in: bool, sshd: &Sshd, config: &str) {
    let usual = "HostName 127.0.0.1\nPort PORT\nUser root\nUserKnownHostsFile DIR/known_hosts\nIdentityAgent none";
    let key = if config.contains("Identity") {
        ""
    } else {
        "IdentityFile DIR/user"
    };
    write(
        sshd,
        "client",
        &format!("Host store\n{config}\n{usual}\n{key}\nUpdateHostKeys no\n"),
    );

    let mut ssh = tokio::process::Command::new("ssh");
    let output = ssh
        .arg("-F")
        .arg(sshd.path("client"))
        .args(["-oBatchMode=yes", "store", "true"])
        .output()
        .await;
    let output = output.unwrap();
    assert_eq!(
        output.status.success(),
        gets_in,
        "ssh, with {config}: {output:?}"
    );

    let access = SshAccess {
        hostname: "store".into(),
        config_file: Some("client".into()),
        ..SshAccess::default()
    };
    let outcome = async { log_in(resolve(&access, &client(&sshd.path("")))?).await }.await;
    assert_eq!(outcome.is_ok(), gets_in, "adm, with {config}: {outcome:?}");
}

fn new_key(sshd: &Sshd, name: &str) -> String {
    generate_key(&sshd.path(name), "ed25519", &[]);
    public_half(&sshd.path(name))
}

/// Writes `KEY-cert.pub`, signed by the key `authority`.
fn sign(sshd: &Sshd, key: &str, options: &[&str]) {
    let mut keygen = Command::new("ssh-keygen");
    keygen
        .args(["-q", "-I", "test", "-s"])
        .arg(sshd.path("authority"))
        .args(options);
    stdout_of(keygen.arg(sshd.path(&format!("{key}.pub"))));
}

#[tokio::test]
async fn a_host_key_is_looked_up_where_the_config_says() {
    let sshd = Sshd::start("").await;
    let key = public_half(&sshd.path("host_ed25519"));
    let other = new_key(&sshd, "other");
    write(
        &sshd,
        "aliases",
        &format!("right {key}\nwrong {other}\n[127.0.0.1]:PORT {key}\n"),
    );
    write(&sshd, "revoked", &key);
    for (gets_in, config) in [
        (true, ""),
        (true, "HostKeyAlias right\nUserKnownHostsFile DIR/aliases"),
        (false, "HostKeyAlias wrong\nUserKnownHostsFile DIR/aliases"),
        (false, "HostKeyAlias unknown"),
        (false, "UserKnownHostsFile none"),
        (
            true,
            "UserKnownHostsFile DIR/missing\nGlobalKnownHostsFile DIR/missing DIR/known_hosts",
        ),
        (
            true,
            "UserKnownHostsFile DIR/missing\nKnownHostsCommand /bin/cat DIR/known_hosts",
        ),
        (false, "RevokedHostKeys DIR/revoked"),
        (true, "RevokedHostKeys DIR/other.pub"),
        (false, "RevokedHostKeys DIR/missing"),
    ] {
        assert_both(gets_in, &sshd, config).await;
    }
}

#[tokio::test]
async fn only_allowed_algorithms_are_used() {
    let sshd = Sshd::with_host_keys(&["rsa"], "Ciphers aes128-ctr").await;
    sshd.authorized_key("rsa", "rsa", &[]);
    for (gets_in, config) in [
        (true, "IdentityFile DIR/rsa"),
        (
            true,
            "KexAlgorithms ecdh-sha2-nistp256\nIdentityFile DIR/rsa",
        ),
        (false, "Ciphers aes256-ctr"),
        (false, "HostKeyAlgorithms ssh-ed25519"),
        (false, "PubkeyAcceptedAlgorithms rsa-sha2-512"),
        (false, "RequiredRSASize 3072"),
        (false, "AddressFamily inet6"),
    ] {
        assert_both(gets_in, &sshd, config).await;
    }
}

#[tokio::test]
async fn a_proxy_command_carries_the_connection() {
    let sshd = Sshd::start("").await;
    write(
        &sshd,
        "known_hosts",
        &format!("[inner]:PORT {}", public_half(&sshd.path("host_ed25519"))),
    );
    assert_both(
        true,
        &sshd,
        "HostName inner\nProxyCommand socat - TCP:127.0.0.1:%p",
    )
    .await;
    assert_both(false, &sshd, "ProxyCommand false").await;
}

#[tokio::test]
async fn the_agent_is_the_one_that_the_config_names() {
    let sshd = Sshd::start("").await;
    let _agent = start_agent(&sshd).await;
    ssh_add(&sshd, sshd.path("user"));
    fs::remove_file(sshd.path("user")).unwrap();
    for (gets_in, config) in [
        (true, "IdentityAgent DIR/agent\nIdentityFile none"),
        (
            true,
            "IdentityAgent DIR/agent\nIdentitiesOnly yes\nIdentityFile DIR/user.pub",
        ),
        (
            false,
            "IdentityAgent DIR/agent\nIdentitiesOnly yes\nIdentityFile DIR/missing",
        ),
        (false, "IdentityAgent DIR/missing\nIdentityFile none"),
    ] {
        assert_both(gets_in, &sshd, config).await;
    }
}

#[tokio::test]
async fn a_users_certificate_lets_it_in() {
    let authority = tempfile::TempDir::new().unwrap();
    let trusted = authority.path().join("trusted");
    let sshd = Sshd::start(&format!("TrustedUserCAKeys {}", trusted.display())).await;
    fs::write(trusted, new_key(&sshd, "authority")).unwrap();
    for key_type in KEY_TYPES {
        generate_key(&sshd.path(key_type), key_type, &[]);
        let identity = format!("IdentityFile DIR/{key_type}");
        assert_both(false, &sshd, &identity).await;
        sign(&sshd, key_type, &["-n", "root"]);
        assert_both(true, &sshd, &identity).await;
        fs::rename(
            sshd.path(&format!("{key_type}-cert.pub")),
            sshd.path("elsewhere"),
        )
        .unwrap();
        assert_both(
            true,
            &sshd,
            &format!("{identity}\nCertificateFile DIR/elsewhere"),
        )
        .await;
    }
}

#[tokio::test]
async fn a_hosts_certificate_counts_only_if_it_is_for_that_host_and_for_now() {
    for key_type in KEY_TYPES {
        let host_key = format!("host_{key_type}");
        let sshd = Sshd::with_host_keys(&[key_type], "").await;
        let (authority, other) = (new_key(&sshd, "authority"), new_key(&sshd, "other"));
        let config = fs::read_to_string(sshd.path("config")).unwrap();
        write(
            &sshd,
            "config",
            &format!("{config}HostCertificate DIR/{host_key}-cert.pub\n"),
        );
        for (gets_in, signer, options) in [
            (true, &authority, &["-h", "-n", "127.0.0.1"][..]),
            (
                true,
                &authority,
                &["-h", "-n", "127.0.0.1", "-V", "-1d:+1d"],
            ),
            (false, &other, &["-h", "-n", "127.0.0.1"]),
            (false, &authority, &["-h", "-n", "another"]),
            (
                false,
                &authority,
                &["-h", "-n", "127.0.0.1", "-V", "-2d:-1d"],
            ),
        ] {
            sign(&sshd, &host_key, options);

            sshd.reload().await;
            write(&sshd, "known_hosts", &format!("@cert-authority * {signer}"));
            assert_both(gets_in, &sshd, "").await;
        }
    }
}
