//! Public key authentication, from files and the agent. Blocks on both.

use std::path::{Path, PathBuf};
use std::{fs, io};

use adm_controllers::model::ssh::AgentSocket;
use async_ssh2_lite::ssh2::{self, BlockDirections};
use async_ssh2_lite::{AsyncSession, AsyncSessionStream};

use super::handshake_socket::HandshakeSocket;
use super::passphrase::with_passphrase;
use super::public_key::PublicKey;
use super::status::{self, describe};
use super::{Agent, Error, Keys, Settings, algorithms};

pub async fn authenticate(
    session: &AsyncSession<HandshakeSocket>,
    socket: &HandshakeSocket,
    settings: &Settings,
) -> Result<(), Error> {
    let (files, agent) = match &settings.keys {
        Keys::Only(file) => (std::slice::from_ref(file), Agent::Never),
        Keys::Any(files, agent) => (files.as_slice(), *agent),
    };
    let mut login = Login {
        session,
        socket,
        settings,
        tried: Vec::new(),
        offered: Vec::new(),
        locked: Vec::new(),
        any_refused: false,
    };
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
    for (file, key) in std::mem::take(&mut login.locked) {
        login.offer_locked(file, key.as_ref()).await?;
    }
    if session.authenticated() {
        Ok(())
    } else {
        Err(login.refusal())
    }
}

enum KeyFile {
    /// This and the next hold the public key if that can be learned.
    Plain(Option<PublicKey>),
    Encrypted(Option<PublicKey>),
    Public(PublicKey),
}

impl KeyFile {
    fn inspect(path: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(path)?;
        let beside = || PublicKey::read(&path.with_added_extension("pub"));
        if let Ok(key) = ssh_key::PrivateKey::from_openssh(&text) {
            let public = key.public_key().to_bytes().ok().map(PublicKey);
            Ok(if key.is_encrypted() {
                Self::Encrypted(public)
            } else {
                Self::Plain(public)
            })
        } else if let Some(key) = PublicKey::from_fields(text.split_ascii_whitespace()) {
            Ok(Self::Public(key))
        } else if text.contains("Proc-Type: 4,ENCRYPTED") || text.contains("BEGIN ENCRYPTED") {
            Ok(Self::Encrypted(beside()))
        } else {
            Ok(Self::Plain(beside()))
        }
    }
}

/// Its methods fail only when no further key is worth trying, and do nothing once one is accepted.
struct Login<'a> {
    session: &'a AsyncSession<HandshakeSocket>,
    socket: &'a HandshakeSocket,
    settings: &'a Settings,
    tried: Vec<String>,
    /// The agent's keys that the host has seen. Each try counts against its MaxAuthTries.
    offered: Vec<PublicKey>,
    /// Encrypted files that the agent could not stand in for.
    locked: Vec<(&'a Path, Option<PublicKey>)>,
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
            Ok(KeyFile::Plain(key)) => self.offer_file(file, key.as_ref(), "").await,
            Ok(KeyFile::Public(key)) => {
                self.tried
                    .push(format!("{}: public, so needs the agent", file.display()));
                self.offer_agent_keys(Some(&key)).await
            }
            Ok(KeyFile::Encrypted(key)) => {
                // Without the public half, any of the agent's keys may be this one.
                self.offer_agent_keys(key.as_ref()).await?;
                if key.as_ref().is_none_or(|key| !self.offered.contains(key)) {
                    self.locked.push((file, key));
                }
                Ok(())
            }
        }
    }

    async fn offer_locked(&mut self, file: &Path, key: Option<&PublicKey>) -> Result<(), Error> {
        if self.session.authenticated() {
            return Ok(());
        }
        let forms = self.forms_of(file, key);
        let Some((first, others)) = forms.split_first() else {
            return Ok(());
        };
        let attempt = async |passphrase: &str| {
            let outcome = self.sign_in(file, first, passphrase).await;
            (!outcome.as_ref().is_err_and(is_unreadable)).then(|| (outcome, passphrase.to_owned()))
        };
        match with_passphrase(file, attempt).await {
            Ok((outcome, passphrase)) => {
                self.note(first.as_deref().unwrap_or(file).display(), outcome)?;
                self.offer_forms(file, others, &passphrase).await
            }
            Err(cause) => {
                self.tried
                    .push(format!("{}: encrypted, and {cause}", file.display()));
                Ok(())
            }
        }
    }

    async fn offer_file(
        &mut self,
        file: &Path,
        key: Option<&PublicKey>,
        passphrase: &str,
    ) -> Result<(), Error> {
        let forms = self.forms_of(file, key);
        self.offer_forms(file, &forms, passphrase).await
    }

    /// Each certificate of a key, then `None` for the key alone, as far as the configuration allows them.
    fn forms_of(&mut self, file: &Path, key: Option<&PublicKey>) -> Vec<Option<PathBuf>> {
        let mut beside = file.as_os_str().to_owned();
        beside.push("-cert.pub");
        let mut forms = Vec::new();
        for path in self
            .settings
            .certificates
            .iter()
            .cloned()
            .chain([beside.into()])
        {
            let certificate =
                PublicKey::read(&path).filter(|it| key.is_none_or(|key| it.certifies(key)));
            if certificate.is_some_and(|certificate| self.may_offer(path.display(), &certificate)) {
                forms.push(Some(path));
            }
        }
        forms.extend(
            key.is_none_or(|key| self.may_offer(file.display(), key))
                .then_some(None),
        );
        forms
    }

    fn may_offer(&mut self, name: impl std::fmt::Display, key: &PublicKey) -> bool {
        let objection = algorithms::objection(&self.settings.algorithms, key);
        self.tried
            .extend(objection.map(|option| format!("{name}: not allowed by `{option}`")));
        objection.is_none()
    }

    async fn offer_forms(
        &mut self,
        file: &Path,
        forms: &[Option<PathBuf>],
        passphrase: &str,
    ) -> Result<(), Error> {
        for certificate in forms {
            if self.session.authenticated() {
                break;
            }
            match self.sign_in(file, certificate, passphrase).await {
                Err(error) if is_unreadable(&error) && certificate.is_none() => {
                    self.note_unusable(file, describe(&error))?
                }
                outcome => self.note(certificate.as_deref().unwrap_or(file).display(), outcome)?,
            }
        }
        Ok(())
    }

    async fn sign_in(
        &self,
        file: &Path,
        certificate: &Option<PathBuf>,
        passphrase: &str,
    ) -> Result<(), async_ssh2_lite::Error> {
        self.session
            .userauth_pubkey_file(
                &self.settings.user,
                certificate.as_deref(),
                file,
                Some(passphrase),
            )
            .await
    }

    /// async-ssh2-lite's own agent cannot be given a socket.
    fn open_agent(&self) -> Result<(ssh2::Session, ssh2::Agent, Vec<ssh2::PublicKey>), String> {
        let session = self.socket.session().ok_or("there is no session")?;
        let open = || {
            let mut agent = session.agent()?;
            if let AgentSocket::At(socket) = &self.settings.agent_socket {
                agent.set_identity_path(socket)?;
            }
            agent.connect()?;
            agent.list_identities()?;
            Ok((agent.identities()?, agent))
        };
        match &self.settings.agent_socket {
            AgentSocket::Off => Err("`IdentityAgent` names none".into()),
            _ => open()
                .map(|(keys, agent)| (session.clone(), agent, keys))
                .map_err(|error: ssh2::Error| error.message().into()),
        }
    }

    async fn offer_agent_keys(&mut self, only: Option<&PublicKey>) -> Result<(), Error> {
        if self.session.authenticated() {
            return Ok(());
        }
        let (session, agent, mut identities) = match self.open_agent() {
            Ok(opened) => opened,
            Err(cause) => {
                self.tried.push(format!("the agent: unavailable ({cause})"));
                return Ok(());
            }
        };
        let stands_for = |held: PublicKey, key: &PublicKey| held == *key || held.certifies(key);
        identities.retain(|identity| {
            only.is_none_or(|key| stands_for(PublicKey(identity.blob().to_vec()), key))
        });
        if identities.is_empty() {
            self.tried.push(match only {
                Some(key) => format!("the agent: does not hold {key}"),
                None => "the agent: holds no keys".to_owned(),
            });
        }
        for identity in identities {
            let key = PublicKey(identity.blob().to_vec());
            if self.offered.contains(&key) || !self.may_offer(format!("the agent's {key}"), &key) {
                continue;
            }
            self.offered.push(key.clone());
            let sign_in = || agent.userauth(&self.settings.user, &identity);
            let outcome = self
                .socket
                .x_with(sign_in, &session, BlockDirections::Both, None)
                .await;
            self.note(format!("the agent's {key}"), outcome)?;
            if self.session.authenticated() {
                break;
            }
        }
        Ok(())
    }

    fn note_unusable(&mut self, file: &Path, cause: String) -> Result<(), Error> {
        if matches!(self.settings.keys, Keys::Only(_)) {
            return Err(Error::UnusableKey {
                host: self.settings.host(),
                file: file.to_owned(),
                cause,
            });
        }
        self.tried.push(format!("{}: {cause}", file.display()));
        Ok(())
    }

    fn note(
        &mut self,
        key: impl std::fmt::Display,
        outcome: Result<(), async_ssh2_lite::Error>,
    ) -> Result<(), Error> {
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
    error
        .as_ssh2()
        .is_some_and(|error| matches!(error.code(), status::FILE | status::WRONG_PASSPHRASE))
}
