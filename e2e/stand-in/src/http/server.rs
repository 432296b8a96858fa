//! A server that shuts down as Go's does.

use std::error::Error;
use std::net::{self, IpAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{RUNTIME, Request, Response};

/// How long a connection that has not sent its first request holds up [`Serving::finish`].
const FIRST_REQUEST: Duration = Duration::from_secs(5);

type Handler = Arc<dyn Fn(&Request) -> Option<Response> + Send + Sync>;
type Failure = Box<dyn Error + Send + Sync>;
/// Changes when the server begins to close. The listener and every connection hold one.
type Closing = watch::Receiver<()>;

#[derive(Clone)]
pub struct Serving(watch::Sender<()>);

impl Serving {
    /// Stops listening, closes the idle connections, and returns once the requests under way are answered.
    pub fn finish(&self) {
        self.0.send_replace(());
        RUNTIME.block_on(self.0.closed());
    }
}

/// Serves in the background. `None` from `handle` hangs up.
pub fn serve(
    listener: net::TcpListener,
    handle: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static,
) -> Serving {
    let (serving, closing) = watch::channel(());
    let kept = serving.clone();
    RUNTIME.spawn(async move {
        // Dropping the last sender would count as closing.
        let _kept = kept;
        accept(listener, Arc::new(handle), closing).await
    });
    Serving(serving)
}

async fn accept(
    listener: net::TcpListener,
    handler: Handler,
    closing: Closing,
) -> Result<(), Failure> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let begin = |stream| {
        drop(tokio::spawn(converse(
            stream,
            handler.clone(),
            closing.clone(),
        )))
    };
    let mut told = closing.clone();
    loop {
        tokio::select! {
            Ok((stream, _)) = listener.accept() => begin(stream),
            _ = told.changed() => break,
            // After a failure to accept.
            () = tokio::time::sleep(Duration::from_secs(1)) => {}
        }
    }
    // Closing would reset the connections that wait in the queue.
    for stream in listener.into_std()?.incoming().map_while(Result::ok) {
        stream.set_nonblocking(true)?;
        begin(TcpStream::from_std(stream)?);
    }
    Ok(())
}

async fn converse(
    stream: TcpStream,
    handler: Handler,
    mut closing: Closing,
) -> Result<(), Failure> {
    stream.set_nodelay(true)?;
    let source = stream.peer_addr()?.ip();
    // Once the first bytes are here, hyper takes the request for one that is under way.
    while timeout(FIRST_REQUEST, stream.peek(&mut [0])).await.is_err() {
        if closing.has_changed()? {
            return Ok(());
        }
    }
    let service = service_fn(|request| respond(request, source, handler.clone()));
    let mut settings = http1::Builder::new();
    settings.half_close(true).title_case_headers(true);
    let mut connection = pin!(settings.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        ended = connection.as_mut() => return Ok(ended?),
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    Ok(connection.await?)
}

async fn respond(
    request: hyper::Request<Incoming>,
    source: IpAddr,
    handler: Handler,
) -> Result<hyper::Response<Full<Bytes>>, Failure> {
    let (head, body) = request.into_parts();
    let headers = head.headers.iter().map(|(name, value)| {
        (
            name.to_string(),
            String::from_utf8_lossy(value.as_bytes()).into_owned(),
        )
    });
    let request = Request {
        method: head.method.to_string(),
        target: head.uri.to_string(),
        headers: headers.collect(),
        body: body.collect().await?.to_bytes().into(),
        source,
    };
    let response = spawn_blocking(move || handler(&request))
        .await?
        .ok_or("it hangs up")?;
    let mut reply = hyper::Response::builder().status(response.status);
    for (name, value) in response.headers {
        reply = reply.header(name, value);
    }
    Ok(reply.body(response.body.into())?)
}
