//! The operator's side of the API: each endpoint on a thread of its own.

mod call;
mod callers;
mod census;
mod failure;
mod gate;
mod json;
mod listener;
mod openapi;
mod origin;
mod router;
mod routes;
mod rule;
mod shared;

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use self::call::Call;
use self::failure::{Answer, Failure};
use self::gate::Gate;
use self::json::Json;
use self::listener::Listener;
pub use self::routes::webhook::WebhookSecret;
use super::Endpoint;
use crate::operator_state::OperatorState;
use crate::store::{StateDirectory, WriterLock};
use crate::tls;

const LAST_ANSWERS_WITHIN: Duration = Duration::from_secs(1);

/// The user API on TCP.
pub struct TcpSettings {
    /// Without one, any free port on loopback, which other machines are not told of.
    pub address: Option<SocketAddr>,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub webhook: Option<WebhookSecret>,
}

/// Bound, and not yet answering.
pub struct Sockets {
    user: Vec<Listener>,
    admin: Listener,
    webhook: Option<WebhookSecret>,
    is_port_asked_for: bool,
    /// Where the user API is on TCP.
    pub url: Option<String>,
}

/// Dropping it closes the endpoints.
pub struct Server {
    state: StateDirectory,
    running: CancellationToken,
    threads: Vec<JoinHandle<()>>,
}

/// Anyone who can reach a socket may connect: the policy then decides, and a refusal is on record.
fn bind_unix(state: &StateDirectory, endpoint: Endpoint) -> Result<Listener> {
    let path = endpoint.socket(state);
    let bind = || {
        std::fs::remove_file(&path).ok();
        let listener = UnixListener::bind(&endpoint.address(state)?.0)?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o666))?;
        listener
            .set_nonblocking(true)
            .map(|()| Listener::Unix(listener))
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

/// Also gives its URL.
fn bind_tcp(TcpSettings { address, tls, .. }: &TcpSettings) -> Result<(Listener, String)> {
    let address = address.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
    ensure!(
        tls.is_some() || address.ip().to_canonical().is_loopback(),
        "tokens must not cross a network in the clear: give `--tls-cert` and `--tls-key`, or listen on 127.0.0.1"
    );
    let acceptor = tls
        .as_ref()
        .map(|(certificate, key)| tls::acceptor(certificate, key))
        .transpose()?;
    let listener = std::net::TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    let bound = listener.local_addr()?;
    let scheme = if acceptor.is_some() { "https" } else { "http" };
    let place = if bound.ip().is_unspecified() {
        format!("{}:{}", gethostname::gethostname().display(), bound.port())
    } else {
        bound.to_string()
    };
    Ok((
        Listener::Tcp(listener, acceptor),
        format!("{scheme}://{place}"),
    ))
}

impl Sockets {
    /// Holding the lock proves that a socket which is already there is a dead operator's.
    pub fn bind(
        state: &StateDirectory,
        tcp: Option<TcpSettings>,
        _lock: &WriterLock,
    ) -> Result<Self> {
        let (listener, url) = tcp.as_ref().map(bind_tcp).transpose()?.unzip();
        let user = listener
            .into_iter()
            .chain([bind_unix(state, Endpoint::User)?])
            .collect();
        let is_port_asked_for = tcp.as_ref().is_some_and(|tcp| tcp.address.is_some());
        let admin = bind_unix(state, Endpoint::Admin)?;
        let webhook = tcp.and_then(|tcp| tcp.webhook);
        Ok(Self {
            user,
            admin,
            webhook,
            is_port_asked_for,
            url,
        })
    }

    pub fn serve(self, state: &StateDirectory, operator: &Arc<OperatorState>) -> Result<Server> {
        let running = CancellationToken::new();
        let mut server = Server {
            state: state.clone(),
            running: running.clone(),
            threads: Vec::new(),
        };
        for (endpoint, listeners, webhook) in [
            (Endpoint::User, self.user, self.webhook),
            (Endpoint::Admin, vec![self.admin], None),
        ] {
            // Its own way to the store too, so that it waits for no other endpoint's reads.
            let store = state.open_to_read()?.context("the state has vanished")?;
            let gate = Gate::new(
                endpoint,
                operator.clone(),
                store,
                webhook,
                self.url.clone(),
                self.is_port_asked_for,
            );
            let (gate, running) = (Arc::new(gate), running.clone());
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .max_blocking_threads(8)
                .build()?;
            let router = router::behind(&gate);
            for listener in listeners {
                runtime.spawn(listener.serve(gate.clone(), router.clone()));
            }
            server.threads.push(
                std::thread::Builder::new()
                    .name(format!("{endpoint:?} API"))
                    .spawn(move || {
                        runtime.block_on(async {
                            running.cancelled().await;
                            gate.answering.close();
                            tokio::time::timeout(LAST_ANSWERS_WITHIN, gate.answering.wait())
                                .await
                                .ok();
                            // Lets the connections write those answers.
                            tokio::time::sleep(Duration::from_millis(10)).await;
                        });
                        runtime.shutdown_background();
                    })?,
            );
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        for endpoint in [Endpoint::User, Endpoint::Admin] {
            std::fs::remove_file(endpoint.socket(&self.state)).ok();
        }
        self.running.cancel();
        self.threads
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}
