//! Host key checks against a known_hosts file, in the format of sshd(8). Everything here blocks.
//!
//! libssh2's own reader knows neither markers nor wildcards, and stops at a line it cannot parse.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use adm_controllers::model::ssh::Tokens;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, Mac};
use sha1::Sha1;
use wildmatch::WildMatch;

use super::certificate::{self, Certificate};
use super::command::last_line;
use super::public_key::PublicKey;
use super::{Error, Settings, algorithms};

#[derive(Clone, Copy, PartialEq)]
enum Marker {
    None,
    Revoked,
    Authority,
}

struct Entry {
    file: PathBuf,
    line: usize,
    marker: Marker,
    hosts: String,
    key: PublicKey,
}

impl Entry {
    /// `None` for comments and whatever else we do not understand.
    fn parse(file: &Path, line: usize, text: &str) -> Option<Self> {
        let mut fields = text.split_ascii_whitespace().peekable();
        let marker = match fields.next_if(|field| field.starts_with('@')) {
            None => Marker::None,
            Some("@revoked") => Marker::Revoked,
            Some("@cert-authority") => Marker::Authority,
            Some(_) => return None,
        };
        let hosts = fields.next_if(|field| !field.starts_with(['#', '@']))?;
        Some(Self {
            file: file.to_owned(),
            line,
            marker,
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
    /// A missing file counts as an empty one. `presented` is the host's key, once that is known.
    pub fn load(settings: &'a Settings, presented: Option<&PublicKey>) -> Result<Self, Error> {
        let mut entries = Vec::new();
        for file in [&settings.known_hosts_file]
            .into_iter()
            .chain(&settings.other_known_hosts_files)
        {
            match fs::read(file) {
                Ok(contents) => entries.extend(Self::parse(settings, file, &contents).entries),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(unusable(settings, file, &error)),
            }
        }
        if let Some((program, arguments)) = settings.trust.command.split_first() {
            let file = Path::new(program);
            let printed = run_command(settings, program, arguments, presented);
            entries.extend(
                Self::parse(
                    settings,
                    file,
                    &printed.map_err(|error| unusable(settings, file, &error))?,
                )
                .entries,
            );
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

    /// The host key algorithms to offer.
    pub fn preferred_algorithms(&self) -> String {
        let mut recorded = self.marked(Marker::None, &self.settings.known_as());
        if recorded.is_empty() {
            recorded = self.without_port(Marker::None);
        }
        let is_recorded = |name: &str| {
            recorded
                .iter()
                .any(|entry| entry.key.key_type() == Some(name))
        };
        algorithms::host_keys(
            &self.settings.algorithms,
            !self.authorities().is_empty(),
            is_recorded,
        )
    }

    /// Succeeds if `key` is trusted, recording it first where the settings allow that.
    pub fn verify(&self, key: &PublicKey, address: Option<IpAddr>) -> Result<(), Error> {
        if key.is_certificate() {
            return self.check_certificate(key);
        }
        self.require_unrevoked(key, &[&key.fingerprint()])?;
        if key.is_rsa_shorter_than(self.settings.algorithms.least_rsa_bits) {
            return Err(self.refusal(format!("{key} is shorter than `RequiredRSASize`")));
        }
        if self.settings.trust.checks_address
            && let Some(ip) = address
        {
            self.check_address(key, ip)?;
        }
        match self.check(key) {
            Err(Error::UnknownHostKey { .. }) if self.settings.accept_new_host_keys => {
                self.record(key)
            }
            verdict => verdict,
        }
    }

    fn refusal(&self, cause: String) -> Error {
        Error::RefusedHostKey {
            host: self.settings.host(),
            cause,
        }
    }

    fn require_unrevoked(&self, key: &PublicKey, fingerprints: &[&str]) -> Result<(), Error> {
        let is_revocation = |entry: &&Entry| {
            entry.marker == Marker::Revoked
                && fingerprints.contains(&entry.key.fingerprint().as_str())
        };
        if let Some(Entry { file, line, .. }) = self.entries.iter().find(is_revocation) {
            return Err(Error::RevokedHostKey {
                host: self.settings.host(),
                key: key.to_string(),
                file: file.clone(),
                line: *line,
            });
        }
        let Some(file) = &self.settings.trust.revoked_keys_file else {
            return Ok(());
        };
        let is_revoked = certificate::is_revoked(file, key, fingerprints)
            .map_err(|error| unusable(self.settings, file, &error))?;
        if is_revoked {
            return Err(self.refusal(format!("{key} is revoked by {}", file.display())));
        }
        Ok(())
    }

    /// As in OpenSSH, a bad certificate does no harm if its key is recorded.
    fn check_certificate(&self, presented: &PublicKey) -> Result<(), Error> {
        let refused = |cause| self.refusal(format!("its certificate is no good: {cause}"));
        let certificate = Certificate::read(presented).map_err(refused)?;
        self.require_unrevoked(presented, &[&certificate.key, &certificate.authority])?;
        let has = |entries: Vec<&Entry>, fingerprint: &str| {
            entries.iter().any(|it| it.key.fingerprint() == fingerprint)
        };
        if has(
            self.marked(Marker::None, &self.settings.known_as()),
            &certificate.key,
        ) {
            Ok(())
        } else if !has(self.authorities(), &certificate.authority) {
            Err(refused(format!(
                "no `@cert-authority` line names its signer, {}",
                certificate.authority
            )))
        } else if !algorithms::allows(
            &self.settings.algorithms.authority_signatures,
            &certificate.signature_algorithm,
        ) {
            Err(refused(format!(
                "it is signed with {}",
                certificate.signature_algorithm
            )))
        } else {
            certificate
                .check(&self.settings.principal())
                .map_err(refused)
        }
    }

    fn check_address(&self, key: &PublicKey, address: IpAddr) -> Result<(), Error> {
        let name = Settings {
            hostname: address.to_string(),
            ..self.settings.clone()
        }
        .host();
        let recorded = self.marked(Marker::None, &name);
        match recorded
            .iter()
            .find(|entry| entry.key.key_type() == key.key_type())
        {
            Some(entry) if recorded.iter().all(|entry| entry.key != *key) => {
                Err(changed(name, key, entry))
            }
            _ => Ok(()),
        }
    }

    fn check(&self, key: &PublicKey) -> Result<(), Error> {
        let host = self.settings.known_as();
        let has_key = |entry: &&Entry| entry.key == *key;
        let recorded = self.marked(Marker::None, &host);
        if recorded.iter().any(has_key) {
            return Ok(());
        }
        // A record of another type counts too: an impostor chooses which types to offer.
        match recorded
            .iter()
            .min_by_key(|entry| entry.key.key_type() != key.key_type())
        {
            Some(entry) => Err(changed(host, key, entry)),
            None if self.without_port(Marker::None).iter().any(has_key) => Ok(()),
            None => Err(Error::UnknownHostKey {
                host,
                key: key.to_string(),
                file: self.settings.known_hosts_file.clone(),
            }),
        }
    }

    fn marked(&self, marker: Marker, host: &str) -> Vec<&Entry> {
        self.entries
            .iter()
            .filter(|entry| entry.marker == marker && entry.names(host))
            .collect()
    }

    /// As in OpenSSH, what is recorded for the bare name also vouches for the host's other ports.
    fn without_port(&self, marker: Marker) -> Vec<&Entry> {
        self.marked(marker, &self.settings.principal())
    }

    fn authorities(&self) -> Vec<&Entry> {
        [
            self.marked(Marker::Authority, &self.settings.known_as()),
            self.without_port(Marker::Authority),
        ]
        .concat()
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

/// The `KnownHostsCommand`, which OpenSSH too runs once before the handshake and once after.
fn run_command(
    settings: &Settings,
    program: &str,
    arguments: &[String],
    key: Option<&PublicKey>,
) -> io::Result<Vec<u8>> {
    let fields = key.map_or("NONE NONE".into(), PublicKey::to_fields);
    let (key_type, encoded) = fields.split_once(' ').unwrap_or_default();
    let (fingerprint, reason) = key.map_or(("NONE".into(), "ORDER"), |key| {
        (key.fingerprint(), "HOSTNAME")
    });
    let host = settings.known_as();
    let tokens = Tokens(&[
        ('f', &fingerprint),
        ('H', &host),
        ('I', reason),
        ('K', encoded),
        ('t', key_type),
    ]);
    let output = Command::new(program)
        .args(arguments.iter().map(|word| tokens.expand(word)))
        .stdin(Stdio::null())
        .output()?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(io::Error::other(last_line(&output.stderr)))
    }
}

fn changed(
    host: String,
    key: &PublicKey,
    Entry {
        key: recorded,
        file,
        line,
        ..
    }: &Entry,
) -> Error {
    Error::ChangedHostKey {
        host,
        key: key.to_string(),
        recorded: recorded.to_string(),
        file: file.clone(),
        line: *line,
    }
}

fn unusable(settings: &Settings, file: &Path, error: &io::Error) -> Error {
    Error::UnusableKnownHosts {
        host: settings.host(),
        file: file.to_owned(),
        cause: error.to_string(),
    }
}
