//! Host certificates and revocation lists, as `ssh-keygen` reads them. Everything here blocks.
//!
//! The `ssh-key` crate refuses a certificate that is valid for ever, which is the usual kind.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::SystemTime;

use tempfile::NamedTempFile;
use wildmatch::WildMatch;

use super::command::last_line;
use super::public_key::PublicKey;

const REVOCATION_LIST_MAGIC: &[u8] = b"SSHKRL\n\0";

/// One whose signature is good. Who has signed it is for the caller to judge.
pub struct Certificate {
    /// Fingerprints.
    pub key: String,
    pub authority: String,
    pub signature_algorithm: String,
    description: String,
}

fn keygen(arguments: &[&Path], key: &PublicKey) -> io::Result<Output> {
    let mut file = NamedTempFile::new()?;
    writeln!(file, "{}", key.to_fields())?;
    Command::new("ssh-keygen")
        .args(arguments)
        .arg(file.path())
        .env("TZ", "UTC")
        .stdin(Stdio::null())
        .output()
}

/// The first line of that name. Those before `Key ID` hold no text of the signer's choice.
fn field<'a>(description: &'a str, name: &str) -> &'a str {
    description
        .lines()
        .find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(':'))
        .unwrap_or_default()
        .trim()
}

impl Certificate {
    pub fn read(presented: &PublicKey) -> Result<Self, String> {
        let output = keygen(&[Path::new("-Lf")], presented)
            .map_err(|error| format!("cannot run ssh-keygen: {error}"))?;
        let description = String::from_utf8_lossy(&output.stdout).into_owned();
        let words = |name| {
            field(&description, name)
                .split([' ', ')'])
                .collect::<Vec<_>>()
        };
        match (
            words("Public key").as_slice(),
            words("Signing CA").as_slice(),
        ) {
            ([_, key], [_, authority, _, algorithm, ..]) if output.status.success() => Ok(Self {
                key: (*key).into(),
                authority: (*authority).into(),
                signature_algorithm: (*algorithm).into(),
                description: description.clone(),
            }),
            _ => Err(last_line(&output.stderr)),
        }
    }

    /// Passes if it is meant for a host of that name, and for now.
    pub fn check(&self, name: &str) -> Result<(), String> {
        let field = |name| field(&self.description, name);
        let after_heading = self
            .description
            .lines()
            .map(str::trim)
            .skip_while(|line| !line.starts_with("Principals:"))
            .skip(1);
        let principals: Vec<_> = after_heading
            .take_while(|line| !line.starts_with("Critical Options:"))
            .collect();
        if !field("Type").ends_with("host certificate") {
            Err("it is a user's".into())
        } else if !is_current(field("Valid")) {
            Err(format!("it is valid {} (UTC)", field("Valid")))
        } else if !principals.is_empty()
            && !principals
                .iter()
                .any(|pattern| WildMatch::new(pattern).matches(name))
        {
            Err(format!(
                "it is for {}, and not for {name}",
                principals.join(", ")
            ))
        } else if field("Critical Options") != "(none)" {
            Err("it has critical options".into())
        } else {
            Ok(())
        }
    }
}

fn is_current(validity: &str) -> bool {
    let has_passed = |time| {
        humantime::parse_rfc3339_weak(time)
            .ok()
            .map(|time| time <= SystemTime::now())
    };
    match validity.split(' ').collect::<Vec<_>>()[..] {
        ["forever"] => true,
        ["after", start] => has_passed(start) == Some(true),
        ["before", end] => has_passed(end) == Some(false),
        ["from", start, "to", end] => {
            (has_passed(start), has_passed(end)) == (Some(true), Some(false))
        }
        _ => false,
    }
}

/// `file` is a revocation list, or has a key on each line. `fingerprints` are those of all keys behind `presented`.
pub fn is_revoked(file: &Path, presented: &PublicKey, fingerprints: &[&str]) -> io::Result<bool> {
    let contents = fs::read(file)?;
    if contents.starts_with(REVOCATION_LIST_MAGIC) {
        return Ok(!keygen(&[Path::new("-Qf"), file], presented)?
            .status
            .success());
    }
    let text = String::from_utf8_lossy(&contents);
    let mut keys = text
        .lines()
        .filter_map(|line| PublicKey::from_fields(line.split_ascii_whitespace()));
    Ok(keys.any(|key| key == *presented || fingerprints.contains(&key.fingerprint().as_str())))
}
