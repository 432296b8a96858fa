use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use super::wire::Head;
use super::{Request, Response};

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// How long a connection that has not sent its first request holds up [`Serving::finish`], as in Go.
const FIRST_REQUEST: Duration = Duration::from_secs(5);

/// The listener and every request under way hold one.
type Busy = Arc<()>;

#[derive(Clone)]
pub struct Serving {
    addr: SocketAddr,
    is_closing: Arc<AtomicBool>,
    busy: Weak<()>,
}

impl Serving {
    /// Stops listening, and returns once the requests under way are answered.
    pub fn finish(&self) {
        self.is_closing.store(true, Ordering::SeqCst);
        // Wakes the listener.
        drop(TcpStream::connect(self.addr));
        while self.busy.strong_count() > 0 {
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst)
    }
}

/// Serves in the background. `None` from `handle` hangs up.
pub fn serve(
    listener: TcpListener,
    handle: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static,
) -> Serving {
    let (handle, busy) = (Arc::new(handle), Busy::default());
    let addr = listener.local_addr().expect("it is bound");
    let serving = Serving {
        addr,
        is_closing: Arc::default(),
        busy: Arc::downgrade(&busy),
    };
    let result = serving.clone();
    thread::spawn(move || {
        let begin = |stream: TcpStream| {
            let (handle, serving, busy) = (handle.clone(), serving.clone(), busy.clone());
            thread::spawn(move || converse(&stream, &*handle, &serving, busy));
        };
        while !serving.is_closing() {
            listener.incoming().take(1).flatten().for_each(begin);
        }
        // Closing would reset the connections that wait in the queue.
        let _ = listener.set_nonblocking(true);
        let queued = Vec::from_iter(listener.incoming().map_while(Result::ok));
        drop(listener);
        queued.into_iter().for_each(begin);
    });
    result
}

fn converse(
    mut stream: &TcpStream,
    handle: &impl Fn(&Request) -> Option<Response>,
    serving: &Serving,
    busy: Busy,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(FIRST_REQUEST))?;
    let mut reader = BufReader::new(stream);
    let mut first = reader.fill_buf().is_ok().then_some(busy);
    stream.set_read_timeout(Some(IDLE_TIMEOUT))?;
    loop {
        reader.fill_buf()?;
        let Some(_busy) = first.take().or_else(|| serving.busy.upgrade()) else {
            return Ok(());
        };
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
        let Some(mut response) = handle(&request) else {
            return Ok(());
        };
        let is_last = serving.is_closing();
        response
            .headers
            .extend(is_last.then(|| ("Connection", "close".to_owned())));
        stream.write_all(&encode(version, &response, request.method != "HEAD"))?;
        if is_last || version == "HTTP/1.0" || head.says("connection", "close") {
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
