//! Requests, each on a connection of its own.

use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::header::{CONNECTION, CONTENT_TYPE, HOST};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{RUNTIME, Response};
use crate::timing::QUICK_CALL;

/// `patience` bounds the wait for the answer.
pub fn send(
    addr: &str,
    method: &str,
    target: &str,
    body: &[u8],
    patience: Duration,
) -> Result<Response, String> {
    exchange(addr, method, target, body, patience).map_err(|error| format!("{addr}: {error}"))
}

/// Asks another stand-in, which replies through [`super::Request::answer`].
pub fn call<A: DeserializeOwned>(
    addr: &str,
    path: &str,
    question: &impl Serialize,
    patience: Duration,
) -> Result<A, String> {
    let body = serde_json::to_vec(question).expect("plain data");
    send(addr, "POST", path, &body, patience)?.parse()
}

/// [`send`], for a caller that tells one kind of failure from another.
pub fn exchange(
    addr: &str,
    method: &str,
    target: &str,
    body: &[u8],
    patience: Duration,
) -> io::Result<Response> {
    let request = hyper::Request::builder()
        .method(method)
        .uri(target)
        .header(HOST, addr)
        .header(CONNECTION, "close")
        .body(Full::new(Bytes::copy_from_slice(body)))
        .map_err(io::Error::other)?;
    let addr = addr.to_socket_addrs()?.find(|addr| addr.is_ipv4());
    let addr = addr.ok_or(ErrorKind::AddrNotAvailable)?;
    RUNTIME.block_on(async {
        let stream = timeout(QUICK_CALL, TcpStream::connect(addr)).await??;
        stream.set_nodelay(true)?;
        timeout(patience, ask(stream, request))
            .await?
            .map_err(io::Error::other)
    })
}

async fn ask(stream: TcpStream, request: hyper::Request<Full<Bytes>>) -> hyper::Result<Response> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    let answer = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let content_type = head
            .headers
            .get(CONTENT_TYPE)
            .and_then(|it| it.to_str().ok());
        let body = body.collect().await?.to_bytes().into();
        Ok(Response::new(
            head.status.as_u16(),
            content_type.unwrap_or_default(),
            body,
        ))
    };
    // The answer tells of a connection that has failed.
    tokio::join!(answer, connection).0
}
