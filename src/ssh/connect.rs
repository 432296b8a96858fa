//! From a host name to an authenticated session.

use std::io;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use async_ssh2_lite::AsyncSession;
use async_ssh2_lite::ssh2::{MethodType, Session};
use tokio::net::{TcpStream, lookup_host};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::authenticate::authenticate;
use super::handshake_socket::HandshakeSocket;
use super::known_hosts::KnownHosts;
use super::public_key::PublicKey;
use super::status::describe;
use super::wire::Wire;
use super::{Error, Settings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one silent address may keep the host's other addresses waiting.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(3);
/// AES-GCM first: it runs in OpenSSL with hardware support, and libssh2's ChaCha20 does not.
const CIPHERS: &str = "aes256-gcm@openssh.com,aes128-gcm@openssh.com,\
                       chacha20-poly1305@openssh.com,aes256-ctr,aes192-ctr,aes128-ctr";

pub async fn connect(settings: &Settings) -> Result<(Wire, Session), Error> {
    let host = settings.host();
    let deadline = Instant::now() + CONNECT_TIMEOUT;
    let failed = |error: io::Error| Error::unreachable(&host, error);
    let late = |what| {
        let seconds = CONNECT_TIMEOUT.as_secs();
        Error::unreachable(&host, format!("{what} within {seconds} s"))
    };

    let network = timeout_at(deadline, dial(settings)).await.map_err(|_| late("no answer"))?.map_err(failed)?;
    let (mut wire, socket) = Wire::new(network).map_err(failed)?;
    let mut login = spawn_login(settings.clone(), socket).map_err(failed)?;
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
    let session = timeout_at(deadline, outcome)
        .await
        .map_err(|_| late("sshd or the SSH agent did not complete the login"))?
        .map_err(|_| Error::unreachable(&host, "the login was interrupted"))??;
    Ok((wire, session))
}

async fn dial(settings: &Settings) -> io::Result<TcpStream> {
    let addresses: Vec<_> = lookup_host((settings.hostname.as_str(), settings.port)).await?.collect();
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
fn spawn_login(settings: Settings, socket: UnixStream) -> io::Result<oneshot::Receiver<Result<Session, Error>>> {
    let socket = HandshakeSocket::new(socket)?;
    let runtime = Handle::current();
    let (sender, receiver) = oneshot::channel();
    let builder = thread::Builder::new().name("ssh-login".into());
    builder.spawn(move || drop(sender.send(runtime.block_on(log_in(&settings, socket)))))?;
    Ok(receiver)
}

async fn log_in(settings: &Settings, socket: HandshakeSocket) -> Result<Session, Error> {
    let host = settings.host();
    let known_hosts = KnownHosts::load(settings)?;
    let algorithms = known_hosts.preferred_algorithms();
    let session = shake_hands(socket.clone(), &algorithms).await.map_err(|error| {
        let cause = describe(&error);
        Error::unreachable(&host, format!("the handshake failed ({cause})"))
    })?;
    let (Some((host_key, _)), Some(inner)) = (session.host_key(), socket.session()) else {
        return Err(Error::unreachable(&host, "it presented no host key"));
    };
    known_hosts.verify(&PublicKey(host_key.to_vec()))?;
    authenticate(&session, settings).await?;
    Ok(inner)
}

async fn shake_hands(
    socket: HandshakeSocket,
    host_key_algorithms: &str,
) -> Result<AsyncSession<HandshakeSocket>, async_ssh2_lite::Error> {
    let mut session = AsyncSession::new(socket, None)?;
    for (method, preference) in
        [(MethodType::HostKey, host_key_algorithms), (MethodType::CryptCs, CIPHERS), (MethodType::CryptSc, CIPHERS)]
    {
        session.method_pref(method, preference).await?;
    }
    session.handshake().await?;
    Ok(session)
}
