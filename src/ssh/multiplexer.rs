//! The task that owns one SSH session and all of its channels.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use async_ssh2_lite::ssh2::Session;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Sleep, sleep_until, timeout};

use super::connect::{Endpoint, connect};
use super::liveness::Liveness;
use super::opening::{Opening, Reply, Target};
use super::pipe::{Pipe, Step};
use super::wire::Wire;
use super::{Error, status};

const GOODBYE_TIMEOUT: Duration = Duration::from_secs(1);
/// One below stock MaxSessions, since sshd frees a session a moment after its channel.
const SESSIONS: usize = 9;

pub type Request = (Target, Reply);

/// Connects for the first request, then serves until the connection breaks or has neither senders
/// nor channels left. `requests` is closed or handed over as soon as new ones should go elsewhere.
pub async fn serve(
    endpoint: Endpoint,
    first: Option<Request>,
    mut requests: UnboundedReceiver<Request>,
) {
    let first = if first.is_some() {
        first
    } else {
        requests.recv().await
    };
    let Some((target, reply)) = first else { return };
    match connect(&endpoint).await {
        Ok((wire, session)) => {
            let multiplexer = Multiplexer {
                wire,
                session,
                host: endpoint.settings.host(),
                endpoint,
                requests: Some(requests),
                opening: (!reply.is_closed()).then(|| Opening::new(target, Some(reply))),
                pipes: VecDeque::new(),
                liveness: Liveness::just_heard(),
            };
            multiplexer.run().await;
        }
        Err(error) => {
            requests.close();
            drop(reply.send(Err(error.clone())));
            while let Some((_, reply)) = requests.recv().await {
                drop(reply.send(Err(error.clone())));
            }
        }
    }
}

struct Multiplexer {
    /// First, so that it hangs up before libssh2 is asked to free anything.
    wire: Wire,
    session: Session,
    host: String,
    endpoint: Endpoint,
    /// `None` once retired: open channels carry on, and new ones go to a new connection.
    requests: Option<UnboundedReceiver<Request>>,
    opening: Option<Opening>,
    pipes: VecDeque<Pipe>,
    liveness: Liveness,
}

impl Multiplexer {
    async fn run(mut self) {
        let mut timer = pin!(sleep_until(self.liveness.deadline));
        match poll_fn(|context| self.poll(context, timer.as_mut())).await {
            Ok(()) => {
                // A courtesy to sshd's log; the connection closes either way.
                let _ = self.session.disconnect(None, "done", None);
                let _ = timeout(GOODBYE_TIMEOUT, self.wire.flush()).await;
            }
            Err(cause) => {
                self.requests = None;
                let error = Error::lost(&self.host, cause);
                self.pipes.iter().for_each(|pipe| pipe.fail(&error));
                if let Some(opening) = &mut self.opening {
                    opening.fail(&error);
                }
            }
        }
    }

    /// One round. It yields to other tasks between rounds, and sleeps after one that did nothing.
    fn poll(&mut self, context: &mut Context, mut timer: Pin<&mut Sleep>) -> Poll<io::Result<()>> {
        let received = self.wire.receive(context)?;
        // With no channel and no open under way, libssh2 has no call that reads. Such input does
        // not postpone the next probe, which will read it.
        if (self.parse_input()? || self.opening.is_some()) && received {
            self.liveness = Liveness::just_heard();
        }
        self.accept_request(context);
        if self.liveness.needs_probe()? {
            self.probe()?;
        }
        let moved = received
            | self.advance_opening()?
            | self.step_pipes(context)?
            | self.wire.send(context)?;
        if self.is_unused() {
            return Poll::Ready(Ok(()));
        }

        let open_deadlines = self
            .opening
            .iter()
            .flat_map(|opening| [opening.deadline, opening.turn_ends]);
        let deadline = open_deadlines
            .flatten()
            .fold(self.liveness.deadline, Ord::min);
        timer.as_mut().reset(deadline);
        if moved || timer.poll(context).is_ready() {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Sorts all input into its channels. `false` if no channel is left to do that through.
    fn parse_input(&mut self) -> io::Result<bool> {
        for pipe in &mut self.pipes {
            while !pipe.parse_until_closed()? {
                if !self.wire.has_unread_input() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn accept_request(&mut self, context: &mut Context) {
        while self.opening.is_none()
            && let Some(requests) = &mut self.requests
            && let Poll::Ready(request) = requests.poll_recv(context)
        {
            match request {
                Some((_, reply)) if reply.is_closed() => {}
                Some(request) if request.0.is_session() && self.is_full() => {
                    self.hand_over(Some(request))
                }
                Some((target, reply)) => self.opening = Some(Opening::new(target, Some(reply))),
                None => self.requests = None,
            }
        }
    }

    /// Relays hold their sessions for long, so waiting for one to end is no use.
    fn has_relays(&self) -> bool {
        self.pipes
            .iter()
            .any(|pipe| matches!(pipe.target, Target::Relay(_)))
    }

    fn is_full(&self) -> bool {
        self.has_relays()
            && self
                .pipes
                .iter()
                .filter(|pipe| pipe.target.is_session())
                .count()
                >= SESSIONS
    }

    /// Retires this connection, and has a new one serve `first` and all later requests.
    fn hand_over(&mut self, first: Option<Request>) {
        if let Some(requests) = self.requests.take() {
            tokio::spawn(serve(self.endpoint.clone(), first, requests));
        }
    }

    /// libssh2 never frees the answers to its own keep-alives, so they are only the fallback.
    fn probe(&mut self) -> io::Result<()> {
        if self.opening.is_none() {
            self.opening = Some(Opening::new(Target::Probe, None));
        } else {
            self.session.set_keepalive(true, 1);
            self.session.keepalive_send()?;
        }
        Ok(())
    }

    /// Tells whether another round has work to do.
    fn advance_opening(&mut self) -> io::Result<bool> {
        let has_relays = self.has_relays();
        let Some(opening) = &mut self.opening else {
            return Ok(false);
        };
        let refusal = match opening.advance(&self.session) {
            Ok(()) => None,
            Err(error) => match error.code() {
                status::CHANNEL_FAILURE | status::CHANNEL_REQUEST_DENIED | status::TIMEOUT => {
                    Some(opening.refusal(&self.host, &error))
                }
                status::WOULD_BLOCK => {
                    if opening.deadline.is_some_and(|at| !at.elapsed().is_zero()) {
                        // It would hold up every later open on this connection.
                        self.requests = None;
                        opening.time_out(&self.host);
                    }
                    if opening
                        .turn_ends
                        .take_if(|at| !at.elapsed().is_zero())
                        .is_some()
                    {
                        self.hand_over(None);
                    }
                    return Ok(self.wire.has_unread_input());
                }
                _ => return Err(error.into()),
            },
        };

        let channel = opening.channel.take().map(|remote| {
            let (pipe, channel) = Pipe::new(remote, opening.target.clone());
            self.pipes.push_back(pipe);
            channel
        });
        if refusal.is_some() && opening.target.is_session() && has_relays {
            let request = opening
                .reply
                .take()
                .map(|reply| (opening.target.clone(), reply));
            self.hand_over(request);
        } else if let Some(refusal) = refusal {
            // sshd counts a cancelled command against MaxSessions until it exits, if it ever does.
            let holds_a_session = |pipe: &Pipe| pipe.target.is_session() && pipe.is_abandoned();
            if opening.target.is_session() && self.pipes.iter().any(holds_a_session) {
                self.requests = None;
            }
            opening.answer(Err(refusal));
        } else if let Some(channel) = channel {
            opening.answer(Ok(channel));
        }
        self.opening = None;
        Ok(true)
    }

    fn step_pipes(&mut self, context: &mut Context) -> io::Result<bool> {
        let mut moved = false;
        let mut index = 0;
        let mut first_held_back = None;
        while let Some(pipe) = self.pipes.get_mut(index) {
            let congested = self.wire.is_congested();
            if congested && first_held_back.is_none() {
                first_held_back = Some(index);
            }
            let step = pipe.step(context, !congested)?;
            if step != Step::Idle {
                self.wire.collect()?;
                moved = true;
            }
            if step == Step::Closed {
                self.pipes.remove(index);
            } else {
                index += 1;
            }
        }
        // The next round starts with whoever missed this one.
        let start = first_held_back.unwrap_or(1).min(self.pipes.len());
        self.pipes.rotate_left(start);
        Ok(moved)
    }

    fn is_unused(&self) -> bool {
        self.requests.is_none()
            && !self.opening.as_ref().is_some_and(Opening::is_awaited)
            && self.pipes.iter().all(Pipe::is_abandoned)
    }
}
