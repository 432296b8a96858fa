use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::wire::Head;
use super::{Request, Response};

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// Serves in the background until the process ends. `None` from `handle` hangs up.
pub fn serve(listener: TcpListener, handle: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) {
    let handle = Arc::new(handle);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handle = handle.clone();
            thread::spawn(move || converse(&stream, &*handle));
        }
    });
}

fn converse(mut stream: &TcpStream, handle: &impl Fn(&Request) -> Option<Response>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(IDLE_TIMEOUT))?;
    let mut reader = BufReader::new(stream);
    loop {
        let head = Head::read(&mut reader)?;
        let version = &head.first_line[2];
        if head.headers.contains_key("transfer-encoding") {
            let refusal = Response::text(411, "the stand-in needs a Content-Length");
            return stream.write_all(&encode(version, &refusal, true));
        }
        if head.says("expect", "100-continue") {
            stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let request = Request {
            method: head.first_line[0].clone(),
            target: head.first_line[1].clone(),
            headers: head.headers.clone(),
            body: head.read_body(&mut reader)?,
            source: stream.peer_addr()?.ip(),
        };
        let Some(response) = handle(&request) else {
            return Ok(());
        };
        stream.write_all(&encode(version, &response, request.method != "HEAD"))?;
        if version == "HTTP/1.0" || head.says("connection", "close") {
            return Ok(());
        }
    }
}

fn encode(version: &str, response: &Response, with_body: bool) -> Vec<u8> {
    let reason = match response.status {
        200 => "OK",
        204 => "No Content",
        400 => "Bad Request",
        403 => "Forbidden",
        404 => "Not Found",
        405 => "Method Not Allowed",
        411 => "Length Required",
        501 => "Not Implemented",
        502 => "Bad Gateway",
        _ => "Internal Server Error",
    };
    let mut head = format!("{version} {} {reason}\r\n", response.status);
    for (name, value) in &response.headers {
        head += &format!("{name}: {value}\r\n");
    }
    head += &format!("Content-Length: {}\r\n\r\n", response.body.len());
    let body: &[u8] = if with_body { &response.body } else { &[] };
    [head.as_bytes(), body].concat()
}
