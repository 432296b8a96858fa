//! Host key checks against a known_hosts file, in the format of sshd(8). Everything here blocks.
//!
//! libssh2's own reader knows neither markers nor wildcards, and stops at a line it cannot parse.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, Mac};
use sha1::Sha1;
use wildmatch::WildMatch;

use super::public_key::PublicKey;
use super::{Error, Settings};

/// Each supported key type with the signature algorithms that prove it, best first.
const KEY_TYPES: [(&str, &str); 5] = [
    ("ssh-ed25519", "ssh-ed25519"),
    ("ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256"),
    ("ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384"),
    ("ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521"),
    ("ssh-rsa", "rsa-sha2-512,rsa-sha2-256"),
];

struct Entry {
    file: PathBuf,
    line: usize,
    revoked: bool,
    hosts: String,
    key: PublicKey,
}

impl Entry {
    /// `None` for comments, certificate authorities and whatever else we do not understand.
    fn parse(file: &Path, line: usize, text: &str) -> Option<Self> {
        let mut fields = text.split_ascii_whitespace().peekable();
        let revoked = fields.next_if_eq(&"@revoked").is_some();
        let hosts = fields.next_if(|field| !field.starts_with(['#', '@']))?;
        Some(Self {
            file: file.to_owned(),
            line,
            revoked,
            hosts: hosts.to_owned(),
            key: PublicKey::from_fields(fields)?,
        })
    }

    fn names(&self, host: &str) -> bool {
        if let Some(hashed) = self.hosts.strip_prefix("|1|") {
            return is_hash_of(hashed, host).unwrap_or(false);
        }
        let matches = |pattern: &str| WildMatch::new(&pattern.to_ascii_lowercase()).matches(host);
        let patterns = || self.hosts.split(',');
        let mut negated = patterns().filter_map(|pattern| pattern.strip_prefix('!'));
        patterns().any(matches) && !negated.any(matches)
    }
}

fn is_hash_of(salt_and_hash: &str, host: &str) -> Option<bool> {
    let (salt, hash) = salt_and_hash.split_once('|')?;
    let mac = Hmac::<Sha1>::new_from_slice(&BASE64_STANDARD.decode(salt).ok()?).ok()?;
    let hash = BASE64_STANDARD.decode(hash).ok()?;
    Some(mac.chain_update(host).verify_slice(&hash).is_ok())
}

/// What the files say about one host.
pub struct KnownHosts<'a> {
    settings: &'a Settings,
    entries: Vec<Entry>,
}

impl<'a> KnownHosts<'a> {
    /// A missing file counts as an empty one.
    pub fn load(settings: &'a Settings) -> Result<Self, Error> {
        let mut entries = Vec::new();
        for file in [&settings.known_hosts_file].into_iter().chain(&settings.other_known_hosts_files) {
            match fs::read(file) {
                Ok(contents) => entries.extend(Self::parse(settings, file, &contents).entries),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(unusable(settings, file, &error)),
            }
        }
        Ok(Self { settings, entries })
    }

    fn parse(settings: &'a Settings, file: &Path, contents: &[u8]) -> Self {
        let entries = (1..)
            .zip(String::from_utf8_lossy(contents).lines())
            .filter_map(|(line, text)| Entry::parse(file, line, text))
            .collect();
        Self { settings, entries }
    }

    /// The host key algorithms to offer. Recorded types come first, or a host with several keys
    /// could present one that we cannot check.
    pub fn preferred_algorithms(&self) -> String {
        let mut recorded = self.recorded_for(&self.settings.host());
        if recorded.is_empty() {
            recorded = self.recorded_without_port();
        }
        let is_recorded = |name| recorded.iter().any(|entry| entry.key.key_type() == name);
        let mut key_types = KEY_TYPES;
        key_types.sort_by_key(|(name, _)| !is_recorded(Some(*name)));
        key_types.map(|(_, algorithms)| algorithms).join(",")
    }

    /// Succeeds if `key` is trusted, recording it first where the settings allow that.
    pub fn verify(&self, key: &PublicKey) -> Result<(), Error> {
        match self.check(key) {
            Err(Error::UnknownHostKey { .. }) if self.settings.accept_new_host_keys => self.record(key),
            verdict => verdict,
        }
    }

    fn check(&self, key: &PublicKey) -> Result<(), Error> {
        let host = self.settings.host();
        let file = self.settings.known_hosts_file.clone();
        let has_key = |entry: &&Entry| entry.key == *key;
        if let Some(entry) = self.entries.iter().filter(has_key).find(|e| e.revoked) {
            return Err(Error::RevokedHostKey {
                host,
                key: key.to_string(),
                file: entry.file.clone(),
                line: entry.line,
            });
        }
        let recorded = self.recorded_for(&host);
        if recorded.iter().any(has_key) {
            return Ok(());
        }
        // A record of another type counts too: an impostor chooses which types to offer.
        let closest = recorded.iter().min_by_key(|entry| entry.key.key_type() != key.key_type());
        match closest {
            Some(entry) => Err(Error::ChangedHostKey {
                host,
                key: key.to_string(),
                recorded: entry.key.to_string(),
                file: entry.file.clone(),
                line: entry.line,
            }),
            None if self.recorded_without_port().iter().any(has_key) => Ok(()),
            None => Err(Error::UnknownHostKey { host, key: key.to_string(), file }),
        }
    }

    fn recorded_for(&self, host: &str) -> Vec<&Entry> {
        let applies = |entry: &&Entry| !entry.revoked && entry.names(host);
        self.entries.iter().filter(applies).collect()
    }

    /// As in OpenSSH, a key recorded for the bare name also vouches for the host's other ports.
    fn recorded_without_port(&self) -> Vec<&Entry> {
        self.recorded_for(&self.settings.hostname.to_ascii_lowercase())
    }

    /// Checks again under a lock, since another connection may have written meanwhile.
    fn record(&self, key: &PublicKey) -> Result<(), Error> {
        let path = &self.settings.known_hosts_file;
        let failed = |error| unusable(self.settings, path, &error);
        let (mut file, contents) = self.lock_and_read().map_err(failed)?;
        match Self::parse(self.settings, path, &contents).check(key) {
            Err(Error::UnknownHostKey { host, .. }) => {
                let ends_mid_line = contents.last().is_some_and(|byte| *byte != b'\n');
                let separator = if ends_mid_line { "\n" } else { "" };
                let line = format!("{separator}{host} {}\n", key.to_fields());
                file.write_all(line.as_bytes()).map_err(failed)
            }
            verdict => verdict,
        }
    }

    fn lock_and_read(&self) -> io::Result<(File, Vec<u8>)> {
        let path = &self.settings.known_hosts_file;
        if let Some(folder) = path.parent() {
            let mut builder = DirBuilder::new();
            builder.recursive(true).mode(0o700).create(folder)?;
        }
        let mut options = File::options();
        let mut file = options.read(true).append(true).create(true).open(path)?;
        file.lock()?;
        let mut contents = Vec::new();
        file.read_to_end(&mut contents)?;
        Ok((file, contents))
    }
}

fn unusable(settings: &Settings, file: &Path, error: &io::Error) -> Error {
    Error::UnusableKnownHosts { host: settings.host(), file: file.to_owned(), cause: error.to_string() }
}
