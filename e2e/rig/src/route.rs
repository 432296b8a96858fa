//! One client's own way to some servers, which can be made to lose everything.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// A relay in front of each server. A cut is a black hole: connections are accepted, and nothing ever comes back,
/// not even a reset. One that has lost data stays silent for good, as behind a firewall that has forgotten it.
pub struct Route {
    relays: Vec<(SocketAddr, Arc<Mutex<Flow>>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Open,
    /// Open for this many more bytes towards the server.
    Rationed(usize),
    /// Requests arrive, and replies are lost.
    Deaf,
    Cut,
    Closed,
}

impl Route {
    pub(crate) fn to(servers: impl Iterator<Item = SocketAddr>) -> Self {
        let relay = |server: SocketAddr| {
            let listener = TcpListener::bind((server.ip(), 0)).expect("binding a relay");
            let address = listener.local_addr().expect("bound");
            let flow = Arc::new(Mutex::new(Flow::Open));
            let shared = flow.clone();
            thread::spawn(move || accept(&listener, server, &shared));
            (address, flow)
        };
        Self {
            relays: servers.map(relay).collect(),
        }
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.relays.iter().map(|(address, _)| *address).collect()
    }

    pub fn cut(&self) {
        self.set(Flow::Cut);
    }

    pub fn cut_one(&self, server: usize) {
        *self.relays[server].1.lock().unwrap() = Flow::Cut;
    }

    /// Cuts the way to each server once this much more has been sent to it.
    pub fn cut_after(&self, bytes: usize) {
        self.set(Flow::Rationed(bytes));
    }

    pub fn lose_replies(&self) {
        self.set(Flow::Deaf);
    }

    pub fn restore(&self) {
        self.set(Flow::Open);
    }

    fn set(&self, flow: Flow) {
        self.relays
            .iter()
            .for_each(|(_, shared)| *shared.lock().unwrap() = flow);
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.set(Flow::Closed);
        // Wakes each listener, so that it ends.
        self.addresses()
            .into_iter()
            .for_each(|address| drop(TcpStream::connect(address)));
    }
}

fn accept(listener: &TcpListener, server: SocketAddr, flow: &Arc<Mutex<Flow>>) {
    for client in listener
        .incoming()
        .flatten()
        .take_while(|_| *flow.lock().unwrap() != Flow::Closed)
    {
        let Ok(server) = TcpStream::connect(server) else {
            continue;
        };
        let (client, server) = (Arc::new(client), Arc::new(server));
        for (from, to, is_reply) in [
            (client.clone(), server.clone(), false),
            (server, client, true),
        ] {
            let flow = flow.clone();
            thread::spawn(move || pump(&from, &to, is_reply, &flow));
        }
    }
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, is_reply: bool, flow: &Mutex<Flow>) {
    let passes = |length: usize| {
        let mut flow = flow.lock().unwrap();
        if let (Flow::Rationed(left), false) = (*flow, is_reply) {
            *flow = left.checked_sub(length).map_or(Flow::Cut, Flow::Rationed);
        }
        matches!(
            (*flow, is_reply),
            (Flow::Open | Flow::Rationed(_), _) | (Flow::Deaf, false)
        )
    };
    to.set_nodelay(true).ok();
    let (mut buffer, mut is_whole) = (vec![0; 64 << 10], true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        is_whole = is_whole && passes(length) && to.write_all(&buffer[..length]).is_ok();
    }
    // A client that has gone must free the server's end, or both threads would stay.
    if !is_reply || (is_whole && passes(0)) {
        to.shutdown(Shutdown::Both).ok();
    }
}
