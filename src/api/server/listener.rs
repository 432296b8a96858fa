//! Takes connections, within limits, and speaks HTTP on them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, io, net};

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::gate::Gate;
use crate::api::Endpoint;

const CONNECTIONS_OF_A_PEER: usize = 32;
/// For each socket of the user API. The admin endpoint has no such limit, since strangers could use it up.
const CONNECTIONS: usize = 256;
const HEAD_BYTES: usize = 16 << 10;
/// For a handshake, a request's head, or its body.
pub const ARRIVES_WITHIN: Duration = Duration::from_secs(10);
const CONNECTION_LASTS: Duration = Duration::from_secs(600);

pub enum Listener {
    Unix(std::os::unix::net::UnixListener),
    Tcp(net::TcpListener, Option<TlsAcceptor>),
}

/// The other end of a connection, as the kernel tells it. Limits count for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Peer {
    Uid(u32),
    Address(net::IpAddr),
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uid(uid) => write!(f, "uid {uid}"),
            Self::Address(address) => address.fmt(f),
        }
    }
}

/// Each open connection holds a strong reference to its peer.
#[derive(Default)]
struct Census(BTreeMap<Peer, Weak<Peer>>);

impl Census {
    fn admit(&mut self, peer: Peer, endpoint: Endpoint) -> Option<Arc<Peer>> {
        self.0.retain(|_, open| open.strong_count() > 0);
        let is_full =
            endpoint == Endpoint::User && self.0.values().map(Weak::strong_count).sum::<usize>() >= CONNECTIONS;
        let open = self.0.get(&peer).and_then(Weak::upgrade).unwrap_or_else(|| peer.into());
        self.0.insert(peer, Arc::downgrade(&open));
        (!is_full && Arc::strong_count(&open) <= CONNECTIONS_OF_A_PEER).then_some(open)
    }
}

impl Listener {
    pub async fn serve(self, gate: Arc<Gate>) -> io::Result<()> {
        match self {
            Self::Unix(listener) => {
                let listener = UnixListener::from_std(listener)?;
                let accept = || {
                    listener.accept().map(|accepted| {
                        let (stream, _) = accepted?;
                        Ok((Peer::Uid(stream.peer_cred()?.uid()), stream))
                    })
                };
                accept_all(accept, None, gate).await
            }
            Self::Tcp(listener, tls) => {
                let listener = TcpListener::from_std(listener)?;
                let accept = || {
                    listener.accept().map(|accepted| {
                        let (stream, address) = accepted?;
                        stream.set_nodelay(true).map(|()| (Peer::Address(address.ip().to_canonical()), stream))
                    })
                };
                accept_all(accept, tls, gate).await
            }
        }
    }
}

async fn accept_all<S, F>(accept: impl Fn() -> F, tls: Option<TlsAcceptor>, gate: Arc<Gate>) -> io::Result<()>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    F: Future<Output = io::Result<(Peer, S)>>,
{
    let mut census = Census::default();
    loop {
        let Ok((peer, stream)) = accept().await else {
            // File descriptors may have run out, and come back.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Some(open) = census.admit(peer, gate.endpoint) else {
            gate.note_excess(peer, "too many connections are open");
            continue;
        };
        let (gate, tls) = (gate.clone(), tls.clone());
        tokio::spawn(async move {
            match tls {
                None => converse(stream, open, gate).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(ARRIVES_WITHIN, tls.accept(stream)).await {
                        converse(stream, open, gate).await;
                    }
                }
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, peer: Arc<Peer>, gate: Arc<Gate>) {
    // Shared as a whole, so that the census counts the connection once.
    let peer = Arc::new(peer);
    let answer = service_fn(|request| {
        let (gate, peer) = (gate.clone(), peer.clone());
        // In a task of its own, a change is audited even if its caller hangs up; until then it counts as open.
        gate.answering.clone().spawn(async move { gate.answer(**peer, request).await })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(ARRIVES_WITHIN).max_buf_size(HEAD_BYTES);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), answer));
    if timeout(CONNECTION_LASTS, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        timeout(CONNECTION_LASTS, connection).await.ok();
    }
}
