//! `--require-signed` and `--allowed-signers`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Team, generate_key, succeed};
use crate::fixture::put;

/// Ends the agent that gpg starts for this home.
struct Keyring(PathBuf);

impl Keyring {
    fn gpg(&self, arguments: &[&str]) -> String {
        succeed(
            Command::new("gpg")
                .env("GNUPGHOME", &self.0)
                .arg("--batch")
                .args(arguments),
        )
    }

    fn new(home: PathBuf) -> Self {
        fs::create_dir_all(home.join(".gnupg")).unwrap();
        Self(home.join(".gnupg"))
    }
}

impl Drop for Keyring {
    fn drop(&mut self) {
        Command::new("gpgconf")
            .env("GNUPGHOME", &self.0)
            .args(["--kill", "all"])
            .status()
            .ok();
    }
}

impl Team {
    fn publish_signed(&self, level: &str, format: &str, key: &str) -> String {
        self.set_level(level);
        self.repository.git(&["add", "--all"]);
        self.repository.git(&[
            "-c",
            &format!("gpg.format={format}"),
            "commit",
            &format!("-S{key}"),
            "-m",
            level,
        ]);
        self.repository.push()
    }

    #[track_caller]
    fn until_distrusted(&self, commit: &str, good: &str) {
        self.until_refused(
            &format!("commit {} is not signed by a trusted key", &commit[..12]),
            good,
        );
    }
}

#[test]
fn only_a_commit_by_an_allowed_signer_is_taken() {
    let mut team = Team::new();
    let [ours, other] = ["ours", "other"].map(|name| team.path(name).to_str().unwrap().to_owned());
    let [our_half, other_half] = [&ours, &other].map(|key| generate_key(key.as_ref()));
    put(team.path("signers"), format!("ada@example.com {our_half}"));
    let good = team.publish_signed("warn", "ssh", &ours);
    team.serve(&["--allowed-signers", "signers"]);
    team.until_applied(&good);

    team.until_distrusted(&team.publish_level("info"), &good);
    let stranger = team.publish_signed("debug", "ssh", &other);
    team.until_distrusted(&stranger, &good);
    put(
        team.path("signers"),
        format!("bob@example.com {other_half}"),
    );
    assert_eq!(team.until_applied(&stranger)["revision"], 2);
}

#[test]
fn a_key_in_the_keyring_counts_once_it_is_trusted_and_never_beside_allowed_signers() {
    let mut team = Team::new();
    let author = Keyring::new(team.repository.home.clone());
    let operator = Keyring::new(team.path("home"));
    let (exported, trust) = (team.path("key.asc"), team.path("trust"));
    author.gpg(&[
        "--passphrase",
        "",
        "--quick-generate-key",
        "ada@example.com",
        "ed25519",
        "sign",
    ]);
    put(&exported, author.gpg(&["--armor", "--export"]));
    put(&trust, author.gpg(&["--export-ownertrust"]));
    operator.gpg(&["--import", exported.to_str().unwrap()]);
    let good = team.repository.publish("Begin");
    team.serve(&[]);
    team.until_applied(&good);

    team.serve(&["--require-signed"]);
    let signed = team.publish_signed("info", "openpgp", "ada@example.com");
    team.until_distrusted(&signed, &good);
    operator.gpg(&["--import-ownertrust", trust.to_str().unwrap()]);
    team.until_applied(&signed);

    put(team.path("signers"), "");
    team.serve(&["--allowed-signers", "signers"]);
    team.until_distrusted(
        &team.publish_signed("debug", "openpgp", "ada@example.com"),
        &signed,
    );
}
