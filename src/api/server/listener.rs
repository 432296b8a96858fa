//! Takes connections, within limits, and speaks HTTP on them.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, net};

use axum::Router;
use futures_util::FutureExt;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::census::{Census, Seat};
use super::gate::Gate;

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

impl Listener {
    pub async fn serve(self, gate: Arc<Gate>, router: Router) -> io::Result<()> {
        match self {
            Self::Unix(listener) => {
                let listener = UnixListener::from_std(listener)?;
                let accept = || {
                    listener.accept().map(|accepted| {
                        let (stream, _) = accepted?;
                        Ok((Peer::Uid(stream.peer_cred()?.uid()), stream))
                    })
                };
                accept_all(accept, None, gate, router).await
            }
            Self::Tcp(listener, tls) => {
                let listener = TcpListener::from_std(listener)?;
                let accept = || {
                    listener.accept().map(|accepted| {
                        let (stream, address) = accepted?;
                        stream
                            .set_nodelay(true)
                            .map(|()| (Peer::Address(address.ip().to_canonical()), stream))
                    })
                };
                accept_all(accept, tls, gate, router).await
            }
        }
    }
}

async fn accept_all<S, F>(
    accept: impl Fn() -> F,
    tls: Option<TlsAcceptor>,
    gate: Arc<Gate>,
    router: Router,
) -> io::Result<()>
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
        let Some(seat) = census.admit(peer, gate.endpoint) else {
            gate.note_excess(peer, "too many connections are open");
            continue;
        };
        let gate = gate.clone();
        let router = router.clone();
        let tls = tls.clone();
        let evicted = seat.evicted.clone();
        tokio::spawn(evicted.run_until_cancelled_owned(async move {
            match tls {
                None => converse(stream, seat, gate, router).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(ARRIVES_WITHIN, tls.accept(stream)).await {
                        converse(stream, seat, gate, router).await;
                    }
                }
            }
        }));
        // A request that has arrived is read before the next connection can take its place for an idle one.
        tokio::task::yield_now().await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    seat: Arc<Seat>,
    gate: Arc<Gate>,
    router: Router,
) {
    let answer = service_fn(|mut request: Request<Incoming>| {
        let (router, seat) = (router.clone(), seat.clone());
        request.extensions_mut().insert(seat.peer);
        // In a task of its own, a change is audited even if its caller hangs up; until then it counts as open.
        gate.answering.spawn(async move {
            let _busy = seat.requests.read().await;
            let Ok(response) = router.oneshot(request).await;
            response
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(ARRIVES_WITHIN)
        .max_buf_size(HEAD_BYTES);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), answer));
    if timeout(CONNECTION_LASTS, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        timeout(CONNECTION_LASTS, connection).await.ok();
    }
}
