//! Public key authentication, from files and the agent. Blocks on both.

use std::path::Path;
use std::{env, fs, io};

use async_ssh2_lite::AsyncSession;

use super::handshake_socket::HandshakeSocket;
use super::public_key::PublicKey;
use super::status::{self, describe};
use super::{Error, Settings};

const DEFAULT_KEY_FILES: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];

pub async fn authenticate(session: &AsyncSession<HandshakeSocket>, settings: &Settings) -> Result<(), Error> {
    let mut login = Login { session, settings, tried: Vec::new(), any_refused: false };
    match &settings.key_file {
        Some(file) => login.offer_named_key(file).await?,
        None => login.offer_default_keys().await?,
    }
    if session.authenticated() { Ok(()) } else { Err(login.refusal()) }
}

enum KeyFile {
    Plain,
    /// Encrypted, or only the public half. Holds the public key if that can be learned.
    NeedsAgent(Option<PublicKey>),
}

impl KeyFile {
    fn inspect(path: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(path)?;
        let public_key = |text: &str| PublicKey::from_fields(text.split_ascii_whitespace());
        if let Ok(key) = ssh_key::PrivateKey::from_openssh(&text)
            && key.is_encrypted()
        {
            let public = key.public_key().to_bytes().ok();
            Ok(Self::NeedsAgent(public.map(PublicKey)))
        } else if let Some(key) = public_key(&text) {
            Ok(Self::NeedsAgent(Some(key)))
        } else if text.contains("Proc-Type: 4,ENCRYPTED") || text.contains("BEGIN ENCRYPTED") {
            let public = fs::read_to_string(path.with_added_extension("pub")).unwrap_or_default();
            Ok(Self::NeedsAgent(public_key(&public)))
        } else {
            Ok(Self::Plain)
        }
    }
}

/// Its methods fail only when no further key is worth trying.
struct Login<'a> {
    session: &'a AsyncSession<HandshakeSocket>,
    settings: &'a Settings,
    tried: Vec<String>,
    any_refused: bool,
}

impl Login<'_> {
    async fn offer_named_key(&mut self, file: &Path) -> Result<(), Error> {
        let unusable = |cause| Error::UnusableKey { host: self.settings.host(), file: file.to_owned(), cause };
        match KeyFile::inspect(file).map_err(|error| unusable(error.to_string()))? {
            KeyFile::Plain => match self.offer_file(file).await {
                Err(async_ssh2_lite::Error::Ssh2(error)) if error.code() == status::FILE => {
                    Err(unusable(error.message().to_owned()))
                }
                outcome => self.note(file.display(), outcome),
            },
            KeyFile::NeedsAgent(key) => {
                self.note_needs_agent(file);
                self.offer_agent_keys(key.as_ref()).await
            }
        }
    }

    async fn offer_default_keys(&mut self) -> Result<(), Error> {
        self.offer_agent_keys(None).await?;
        let Some(home) = env::home_dir() else {
            return Ok(());
        };
        for name in DEFAULT_KEY_FILES {
            if self.session.authenticated() {
                break;
            }
            let file = home.join(".ssh").join(name);
            match KeyFile::inspect(&file) {
                Ok(KeyFile::Plain) => self.note(file.display(), self.offer_file(&file).await)?,
                Ok(KeyFile::NeedsAgent(_)) => self.note_needs_agent(&file),
                Err(error) => self.tried.push(format!("{}: {error}", file.display())),
            }
        }
        Ok(())
    }

    async fn offer_file(&self, file: &Path) -> Result<(), async_ssh2_lite::Error> {
        // With no passphrase at all, libssh2 follows a null pointer if the key wants one.
        self.session.userauth_pubkey_file(&self.settings.user, None, file, Some("")).await
    }

    async fn offer_agent_keys(&mut self, only: Option<&PublicKey>) -> Result<(), Error> {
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
            let outcome = agent.userauth(&self.settings.user, &identity).await;
            let key = PublicKey(identity.blob().to_vec());
            self.note(format!("the agent's {key}"), outcome)?;
            if self.session.authenticated() {
                break;
            }
        }
        Ok(())
    }

    fn note_needs_agent(&mut self, file: &Path) {
        let file = file.display();
        self.tried.push(format!("{file}: encrypted or public, so needs the agent"));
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
