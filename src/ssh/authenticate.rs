//! Public key authentication, from files and the agent. Blocks on both.

use std::path::Path;
use std::{fs, io};

use async_ssh2_lite::AsyncSession;

use super::handshake_socket::HandshakeSocket;
use super::passphrase::with_passphrase;
use super::public_key::PublicKey;
use super::status::{self, describe};
use super::{Agent, Error, Keys, Settings};

pub async fn authenticate(session: &AsyncSession<HandshakeSocket>, settings: &Settings) -> Result<(), Error> {
    let (files, agent) = match &settings.keys {
        Keys::Only(file) => (std::slice::from_ref(file), Agent::Never),
        Keys::Any(files, agent) => (files.as_slice(), *agent),
    };
    let mut login =
        Login { session, settings, tried: Vec::new(), offered: Vec::new(), locked: Vec::new(), any_refused: false };
    if agent == Agent::First {
        login.offer_agent_keys(None).await?;
    }
    for file in files {
        login.offer_without_asking(file).await?;
    }
    if agent == Agent::Last {
        login.offer_agent_keys(None).await?;
    }
    // Last, so that nobody is asked for a passphrase while another key would do.
    for file in std::mem::take(&mut login.locked) {
        login.offer_locked(file).await?;
    }
    if session.authenticated() { Ok(()) } else { Err(login.refusal()) }
}

enum KeyFile {
    Plain,
    /// Holds the public key if that can be learned.
    Encrypted(Option<PublicKey>),
    Public(PublicKey),
}

impl KeyFile {
    fn inspect(path: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(path)?;
        let public_key = |text: &str| PublicKey::from_fields(text.split_ascii_whitespace());
        if let Ok(key) = ssh_key::PrivateKey::from_openssh(&text)
            && key.is_encrypted()
        {
            let public = key.public_key().to_bytes().ok();
            Ok(Self::Encrypted(public.map(PublicKey)))
        } else if let Some(key) = public_key(&text) {
            Ok(Self::Public(key))
        } else if text.contains("Proc-Type: 4,ENCRYPTED") || text.contains("BEGIN ENCRYPTED") {
            let public = fs::read_to_string(path.with_added_extension("pub")).unwrap_or_default();
            Ok(Self::Encrypted(public_key(&public)))
        } else {
            Ok(Self::Plain)
        }
    }
}

/// Its methods fail only when no further key is worth trying, and do nothing once one is accepted.
struct Login<'a> {
    session: &'a AsyncSession<HandshakeSocket>,
    settings: &'a Settings,
    tried: Vec<String>,
    /// The agent's keys that the host has seen. Each try counts against its MaxAuthTries.
    offered: Vec<PublicKey>,
    /// Encrypted files that the agent could not stand in for.
    locked: Vec<&'a Path>,
    any_refused: bool,
}

impl<'a> Login<'a> {
    async fn offer_without_asking(&mut self, file: &'a Path) -> Result<(), Error> {
        if self.session.authenticated() {
            return Ok(());
        }
        match KeyFile::inspect(file) {
            Err(error) => self.note_unusable(file, error.to_string()),
            // With no passphrase at all, libssh2 follows a null pointer if the key wants one.
            Ok(KeyFile::Plain) => match self.offer_file(file, "").await {
                Err(error) if is_unreadable(&error) => self.note_unusable(file, describe(&error)),
                outcome => self.note(file.display(), outcome),
            },
            Ok(KeyFile::Public(key)) => {
                self.tried.push(format!("{}: public, so needs the agent", file.display()));
                self.offer_agent_keys(Some(&key)).await
            }
            Ok(KeyFile::Encrypted(key)) => {
                // Without the public half, any of the agent's keys may be this one.
                self.offer_agent_keys(key.as_ref()).await?;
                if key.is_none_or(|key| !self.offered.contains(&key)) {
                    self.locked.push(file);
                }
                Ok(())
            }
        }
    }

    async fn offer_locked(&mut self, file: &Path) -> Result<(), Error> {
        if self.session.authenticated() {
            return Ok(());
        }
        let attempt = async |passphrase: &str| {
            Some(self.offer_file(file, passphrase).await).filter(|outcome| !outcome.as_ref().is_err_and(is_unreadable))
        };
        match with_passphrase(file, attempt).await {
            Ok(outcome) => return self.note(file.display(), outcome),
            Err(cause) => self.tried.push(format!("{}: encrypted, and {cause}", file.display())),
        }
        Ok(())
    }

    async fn offer_file(&self, file: &Path, passphrase: &str) -> Result<(), async_ssh2_lite::Error> {
        self.session.userauth_pubkey_file(&self.settings.user, None, file, Some(passphrase)).await
    }

    async fn offer_agent_keys(&mut self, only: Option<&PublicKey>) -> Result<(), Error> {
        if self.session.authenticated() {
            return Ok(());
        }
        let listing = async {
            let mut agent = self.session.agent()?;
            agent.connect().await?;
            agent.list_identities().await?;
            Ok((agent.identities()?, agent))
        };
        let (mut identities, agent) = match listing.await {
            Ok(listing) => listing,
            Err(error) => {
                let cause = describe(&error);
                self.tried.push(format!("the agent: unavailable ({cause})"));
                return Ok(());
            }
        };
        identities.retain(|identity| only.is_none_or(|key| key.0 == identity.blob()));
        if identities.is_empty() {
            self.tried.push(match only {
                Some(key) => format!("the agent: does not hold {key}"),
                None => "the agent: holds no keys".to_owned(),
            });
        }
        for identity in identities {
            let key = PublicKey(identity.blob().to_vec());
            if self.offered.contains(&key) {
                continue;
            }
            self.offered.push(key.clone());
            let outcome = agent.userauth(&self.settings.user, &identity).await;
            self.note(format!("the agent's {key}"), outcome)?;
            if self.session.authenticated() {
                break;
            }
        }
        Ok(())
    }

    fn note_unusable(&mut self, file: &Path, cause: String) -> Result<(), Error> {
        if matches!(self.settings.keys, Keys::Only(_)) {
            return Err(Error::UnusableKey { host: self.settings.host(), file: file.to_owned(), cause });
        }
        self.tried.push(format!("{}: {cause}", file.display()));
        Ok(())
    }

    fn note(&mut self, key: impl std::fmt::Display, outcome: Result<(), async_ssh2_lite::Error>) -> Result<(), Error> {
        let Err(error) = outcome else {
            return Ok(());
        };
        let code = error.as_ssh2().map(|error| error.code());
        let cause = describe(&error);
        // libssh2 gives a hang-up the code of a bad signature; only its words tell them apart.
        let hung_up = code == Some(status::SOCKET_SEND) || cause.starts_with("Waiting for");
        if hung_up && !self.any_refused {
            let cause = "it hung up during the login";
            return Err(Error::unreachable(&self.settings.host(), cause));
        }
        if hung_up {
            let cause = "the host hung up, as it does after MaxAuthTries keys";
            self.tried.push(format!("{key}: {cause}"));
            return Err(self.refusal());
        }
        if code == Some(status::AUTHENTICATION_FAILED) {
            self.any_refused = true;
            self.tried.push(format!("{key}: refused"));
        } else {
            self.tried.push(format!("{key}: {cause}"));
        }
        Ok(())
    }

    fn refusal(&self) -> Error {
        Error::AuthenticationRefused {
            host: self.settings.host(),
            user: self.settings.user.clone(),
            tried: self.tried.clone(),
        }
    }
}

/// libssh2 finds this out before it sends anything, so it costs none of MaxAuthTries.
fn is_unreadable(error: &async_ssh2_lite::Error) -> bool {
    error.as_ssh2().is_some_and(|error| matches!(error.code(), status::FILE | status::WRONG_PASSPHRASE))
}
