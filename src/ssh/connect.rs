//! From a host name to an authenticated session.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use adm_controllers::model::ssh::Family;
use async_ssh2_lite::AsyncSession;
use async_ssh2_lite::ssh2::{MethodType, Session};
use tokio::net::{TcpStream, lookup_host};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::authenticate::authenticate;
use super::handshake_socket::HandshakeSocket;
use super::known_hosts::KnownHosts;
use super::public_key::PublicKey;
use super::rest::Rest;
use super::status::{self, describe};
use super::wire::{Network, Wire};
use super::{Connection, Error, Settings, algorithms, proxy, within};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one silent address may keep the host's other addresses waiting.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(3);
/// Past MaxStartups, sshd hangs up on new connections at random. They are tried again for this long.
const HANG_UP_PATIENCE: Duration = Duration::from_secs(6);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(100);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(1);

/// One sshd, and the way to it.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub settings: Settings,
    pub jump: Option<Connection>,
    /// A permit for each login that may be under way.
    pub logins: Arc<Semaphore>,
    /// The last login that was refused. sshd locks out an address from which such ones keep coming.
    pub refusal: Rest<Error>,
}

enum Failure {
    /// It hung up before the key exchange began.
    TurnedAway,
    Final(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

pub async fn connect(endpoint: &Endpoint) -> Result<(Wire, Session), Error> {
    let settings = &endpoint.settings;
    // The semaphore is never closed, so this is always a permit.
    let _turn = endpoint.logins.acquire().await;
    let mut first_refusal = None;
    let mut delay = FIRST_RETRY_DELAY;
    let mut tries = 0;
    let cause = loop {
        if let Some(refusal) = endpoint.refusal.get() {
            break refusal;
        }
        tries += 1;
        match attempt(endpoint).await {
            Ok(connected) => return Ok(connected),
            Err(Failure::Final(error))
                if error.needs_person() && !matches!(error, Error::Jump { .. }) =>
            {
                endpoint.refusal.begin(error.clone());
                break error;
            }
            Err(Failure::Final(error)) => break error,
            Err(Failure::TurnedAway)
                if first_refusal.get_or_insert_with(Instant::now).elapsed() < HANG_UP_PATIENCE =>
            {
                sleep(delay.mul_f64(0.5 + fastrand::f64())).await;
                delay = LONGEST_RETRY_DELAY.min(delay * 2);
            }
            Err(Failure::TurnedAway) => {
                let cause = format!(
                    "it hung up {tries} times before the handshake, as sshd does past MaxStartups"
                );
                break Error::unreachable(&settings.host(), cause);
            }
        }
    };
    let cause = match &settings.jump {
        Some(jump) if !matches!(cause, Error::Jump { .. }) => through(settings, jump, cause),
        _ => cause,
    };
    Err(match settings.origin.as_slice() {
        [] => cause,
        origin => Error::Configured {
            cause: Box::new(cause),
            origin: origin.to_vec(),
        },
    })
}

fn through(settings: &Settings, jump: &Settings, cause: Error) -> Error {
    Error::Jump {
        host: settings.host(),
        jump: format!("{}@{}", jump.user, jump.host()),
        cause: Box::new(cause),
    }
}

async fn attempt(Endpoint { settings, jump, .. }: &Endpoint) -> Result<(Wire, Session), Failure> {
    let host = settings.host();
    let failed = |error: io::Error| Error::unreachable(&host, error);
    let late = |what| {
        let seconds = CONNECT_TIMEOUT.as_secs();
        Error::unreachable(&host, format!("{what} within {seconds} s"))
    };

    let (mut address, mut last_words) = (None, None);
    let network: Box<dyn Network> = match (jump, &settings.proxy_command) {
        (None, Some(command)) => {
            let (stream, words) = proxy::start(command).map_err(failed)?;
            last_words = Some(words);
            Box::new(stream)
        }
        (Some(jump), _) => {
            let channel = jump.open_onward(&settings.hostname, settings.port).await;
            Box::new(channel.map_err(|cause| through(settings, jump.settings(), cause))?)
        }
        (None, None) => {
            let stream = timeout(CONNECT_TIMEOUT, dial(settings))
                .await
                .map_err(|_| late("no answer"))?;
            address = stream
                .as_ref()
                .ok()
                .and_then(|stream| stream.peer_addr().ok())
                .map(|peer| peer.ip());
            Box::new(
                stream
                    .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
                    .map_err(failed)?,
            )
        }
    };
    let (mut wire, socket) = Wire::new(network).map_err(failed)?;
    let mut login = spawn_login(settings.clone(), socket, address).map_err(failed)?;
    let outcome = async {
        tokio::select! {
            outcome = &mut login => outcome,
            _ = wire.relay() => {
                // The login knows best what a hang-up at its current step means.
                wire.hang_up();
                login.await
            }
        }
    };
    let session = within(CONNECT_TIMEOUT, outcome)
        .await
        .ok_or_else(|| late("sshd or the SSH agent did not complete the login"))?
        .map_err(|_| Error::unreachable(&host, "the login was interrupted"))?;
    match (session, last_words) {
        (Err(Failure::TurnedAway), Some(words)) => {
            drop(wire);
            let words = words.await.unwrap_or("it said nothing".into());
            Err(Error::unreachable(
                &host,
                format!("its ProxyCommand ended before the handshake ({words})"),
            )
            .into())
        }
        (session, _) => Ok((wire, session?)),
    }
}

async fn dial(settings: &Settings) -> io::Result<TcpStream> {
    let is_wanted = |address: &SocketAddr| match settings.family {
        Family::Any => true,
        Family::Ipv4 => address.is_ipv4(),
        Family::Ipv6 => address.is_ipv6(),
    };
    let addresses: Vec<_> = lookup_host((settings.hostname.as_str(), settings.port))
        .await?
        .filter(is_wanted)
        .collect();
    let Some((last, others)) = addresses.split_last() else {
        return Err(io::Error::other("the name has no address"));
    };
    for address in others {
        if let Ok(Ok(stream)) = timeout(ADDRESS_TIMEOUT, TcpStream::connect(address)).await {
            return Ok(stream);
        }
    }
    TcpStream::connect(last).await
}

/// libssh2 blocks on the agent with no deadline. Unlike one of tokio's blocking pool, a thread of
/// our own that is stuck there cannot keep the program from exiting.
fn spawn_login(
    settings: Settings,
    socket: UnixStream,
    address: Option<IpAddr>,
) -> io::Result<oneshot::Receiver<Result<Session, Failure>>> {
    let socket = HandshakeSocket::new(socket)?;
    let runtime = Handle::current();
    let (sender, receiver) = oneshot::channel();
    let builder = thread::Builder::new().name("ssh-login".into());
    builder
        .spawn(move || drop(sender.send(runtime.block_on(log_in(&settings, socket, address)))))?;
    Ok(receiver)
}

async fn log_in(
    settings: &Settings,
    socket: HandshakeSocket,
    address: Option<IpAddr>,
) -> Result<Session, Failure> {
    let host = settings.host();
    let host_keys = KnownHosts::load(settings, None)?.preferred_algorithms();
    let session = shake_hands(socket.clone(), settings, &host_keys).await.map_err(|error| {
        let cause = describe(&error);
        match error.as_ssh2().map(|error| error.code()) {
            Some(status::KEX_FAILURE) => {
                let ciphers = algorithms::ciphers(&settings.algorithms);
                let cause = format!("{cause}; adm offers the host keys {host_keys} and the ciphers {ciphers}");
                Error::unreachable(&host, format!("the handshake failed ({cause})")).into()
            }
            Some(status::METHOD_NOT_SUPPORTED) => {
                let cause =
                    "adm has none of the `Ciphers`, `HostKeyAlgorithms`, `KexAlgorithms` or `MACs` that it allows";
                Error::UnusableConfig { host: host.clone(), cause: cause.into() }.into()
            }
            // libssh2 has several codes for this, but always these words.
            _ if cause.contains("banner") => Failure::TurnedAway,
            _ => Error::unreachable(&host, format!("the handshake failed ({cause})")).into(),
        }
    })?;
    let (Some((host_key, _)), Some(inner)) = (session.host_key(), socket.session()) else {
        return Err(Error::unreachable(&host, "it presented no host key").into());
    };
    let host_key = PublicKey(host_key.to_vec());
    KnownHosts::load(settings, Some(&host_key))?.verify(&host_key, address)?;
    authenticate(&session, &socket, settings).await?;
    Ok(inner)
}

async fn shake_hands(
    socket: HandshakeSocket,
    settings: &Settings,
    host_keys: &str,
) -> Result<AsyncSession<HandshakeSocket>, async_ssh2_lite::Error> {
    let mut session = AsyncSession::new(socket, None)?;
    let allowed = &settings.algorithms;
    let joined = |names: &Option<Vec<String>>| Some(names.as_ref()?.join(","));
    for (methods, preference) in [
        (&[MethodType::HostKey][..], Some(host_keys.to_owned())),
        (
            &[MethodType::CryptCs, MethodType::CryptSc],
            Some(algorithms::ciphers(allowed)),
        ),
        (&[MethodType::Kex], joined(&allowed.key_exchanges)),
        (
            &[MethodType::MacCs, MethodType::MacSc],
            joined(&allowed.macs),
        ),
    ] {
        let Some(preference) = preference else {
            continue;
        };
        for method in methods {
            session.method_pref(*method, &preference).await?;
        }
    }
    session.handshake().await?;
    Ok(session)
}
