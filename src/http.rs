//! An HTTP client over any stream: an SSH channel, a Unix socket or TCP.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::CONTENT_TYPE;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::tls;

const MAX_REPLY_BYTES: usize = 256 << 20;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type Client<B = Full<Bytes>> = hyper_util::client::legacy::Client<Dialer, B>;

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub struct Stream(TokioIo<Box<dyn Io>>);

impl Stream {
    pub fn new(io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        Self(TokioIo::new(Box::new(io)))
    }
}

type Dialing = BoxFuture<'static, Result<Stream, BoxError>>;

#[derive(Clone)]
pub struct Dialer(Arc<dyn Fn(Uri) -> Dialing + Send + Sync>);

/// A client that keeps the streams that `dial` opens for reuse.
pub fn client<B, F>(dial: impl Fn(Uri) -> F + Send + Sync + 'static) -> Client<B>
where
    B: hyper::body::Body<Data: Send> + Send,
    F: Future<Output = Result<Stream, BoxError>> + Send + 'static,
{
    hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(Duration::from_secs(60))
        .pool_max_idle_per_host(4)
        .build(Dialer(Arc::new(move |uri| dial(uri).boxed())))
}

/// A client for the server at `url`. Without an `authority`, it trusts what the system does.
pub fn over_tcp(url: &Uri, authority: Option<&Path>) -> anyhow::Result<Client> {
    let host = url
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']'])
        .to_owned();
    let tls = match url.scheme_str() {
        Some("https") => Some((
            TlsConnector::from(Arc::new(tls::client(authority, None)?)),
            ServerName::try_from(host.clone())?,
        )),
        Some("http") => None,
        _ => anyhow::bail!("it must begin with https:// or http://"),
    };
    let address = (
        host,
        url.port_u16()
            .unwrap_or(if tls.is_some() { 443 } else { 80 }),
    );
    Ok(client(move |_| {
        let (address, tls) = (address.clone(), tls.clone());
        async move {
            let stream = TcpStream::connect(address).await?;
            Ok(match tls {
                Some((connector, name)) => Stream::new(connector.connect(name, stream).await?),
                None => Stream::new(stream),
            })
        }
    }))
}

/// Sends a request whose body is JSON or empty, and reads the whole reply.
pub async fn call(
    client: &Client,
    method: Method,
    url: &str,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response<Bytes>, BoxError> {
    let mut request = Request::builder()
        .method(method)
        .uri(url)
        .header(CONTENT_TYPE, "application/json")
        .body(Full::new(body))?;
    request.headers_mut().extend(headers);
    let (head, body) = client.request(request).await?.into_parts();
    Ok(Response::from_parts(
        head,
        Limited::new(body, MAX_REPLY_BYTES)
            .collect()
            .await?
            .to_bytes(),
    ))
}

/// An error and its causes, outermost first. hyper's own layers say little.
pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

pub fn never_connected(error: &BoxError) -> bool {
    error
        .downcast_ref()
        .is_some_and(hyper_util::client::legacy::Error::is_connect)
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

impl tower_service::Service<Uri> for Dialer {
    type Response = Stream;
    type Error = BoxError;
    type Future = Dialing;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Dialing {
        (self.0)(uri)
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
