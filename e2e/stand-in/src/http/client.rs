use std::io::{self, BufReader, ErrorKind, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Response;
use super::wire::Head;
use crate::timing::QUICK_CALL;

/// One request on a new connection. `patience` bounds each read and write.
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
    let head = format!(
        "{method} {target} HTTP/1.0\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let addr = addr.to_socket_addrs()?.find(|addr| addr.is_ipv4());
    let addr = addr.ok_or(ErrorKind::AddrNotAvailable)?;
    let mut stream = TcpStream::connect_timeout(&addr, QUICK_CALL)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))?;
    stream.write_all(&[head.as_bytes(), body].concat())?;

    let mut reader = BufReader::new(stream);
    let head = Head::read(&mut reader)?;
    let status = head.first_line[1].parse();
    let status = status.map_err(|_| ErrorKind::InvalidData)?;
    let content_type = head.headers.get("content-type").map_or("", |text| text);
    let body = head.read_body(&mut reader)?;
    Ok(Response::new(status, content_type, body))
}
