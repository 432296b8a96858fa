//! Puts an operator together, and has it lead or stand by.

mod feed;
mod leadership;
mod queue_watch;
mod systemd;

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use crate::operator_state::OperatorState;
use adm_controllers::model::event::Event;
use anyhow::{Context, Result};
use tokio::sync::{broadcast, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::leadership::Leadership;
use crate::access::audit::{AuditLog, Entry, Outcome};
use crate::access::{PolicyFile, Warden};
use crate::api::{Server, Sockets, TcpSettings};
use crate::clock::{Clock, SystemClock};
use crate::engine;
use crate::monitoring::{Meters, Notifier};
use crate::source::Source;
use crate::store::Snapshot;
use crate::store::{self, Candidate, Election, Location, StateDirectory, Term, WriterLock};

/// Between looks for another leader, and before another campaign.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Options {
    /// How often hosts are looked at when nothing is going on.
    pub resync: Duration,
    /// Whether to wait for a turn while another operator leads.
    pub stands_by: bool,
    /// Without one, the store that the state directory last used.
    pub store: Option<Location>,
    pub policy: Option<PolicyFile>,
    pub tcp: Option<TcpSettings>,
    pub notifier: Option<Notifier>,
}

pub struct Operator {
    state: StateDirectory,
    source: Source,
    resync: Duration,
    shared: Arc<OperatorState>,
    /// Without an election, the one leadership is ready before the API answers.
    first: Option<Leadership>,
    events: broadcast::Sender<Event>,
    snapshots: watch::Sender<Arc<Snapshot>>,
    server: Option<Server>,
    _notifying: Option<AbortOnDropHandle<()>>,
    _lock: WriterLock,
}

/// The way to follow an operator from leadership to leadership.
pub struct Handle {
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    pub events: broadcast::Receiver<Event>,
    /// Cancelling it ends the operator once the steps under way have ended.
    pub stop: CancellationToken,
}

/// Lets other users reach the sockets. Everything else in the directory is private by its own mode.
fn open_to_others(state: &StateDirectory) -> Result<()> {
    let path = state.path();
    let open = path.metadata().and_then(|it| {
        std::fs::set_permissions(
            path,
            PermissionsExt::from_mode(it.permissions().mode() | 0o011),
        )
    });
    open.with_context(|| {
        format!(
            "cannot let other users reach the sockets in {}",
            path.display()
        )
    })
}

/// Whether another term would end the same way.
fn is_lasting(error: &anyhow::Error) -> bool {
    let of_store = match error.downcast_ref() {
        Some(engine::Error::LeaseLost(_)) => return true,
        Some(engine::Error::Store(cause)) => Some(cause),
        _ => error.downcast_ref(),
    };
    matches!(
        of_store,
        Some(store::Error::Damaged { .. } | store::Error::TooNew { .. })
    )
}

impl Operator {
    /// Nothing is touched on any host before `run`.
    pub async fn start(
        state: &StateDirectory,
        source: Source,
        options: Options,
    ) -> Result<(Self, Handle)> {
        let (warden, _) = Warden::load(options.policy).await?;
        let lock = state.lock()?;
        let is_announced = options
            .tcp
            .as_ref()
            .is_some_and(|tcp| tcp.address.is_some());
        let sockets = Sockets::bind(state, options.tcp, &lock)?;
        let url = if is_announced {
            sockets.url.clone()
        } else {
            None
        };
        let me = Candidate::new(state.full_name(), url);
        if let Some(location) = &options.store {
            state.choose_store(location, &lock).await?;
        }
        let election = if options.stands_by {
            state.election(me.clone(), &lock).await?
        } else {
            None
        };
        let term = match election {
            Some(_) => None,
            None => Some(state.open_to_write(&lock).await?),
        };
        state.remember_folder(source.folder(), &lock)?;
        if warden.has_file() {
            open_to_others(state)?;
        }
        let ((events, listening), (snapshots, watching)) =
            (broadcast::channel(1024), watch::channel(Arc::default()));
        let duty = watch::Sender::new(None);
        let abstains = watch::Sender::new(false);
        let stop = CancellationToken::new();
        let (audit, meters) = (AuditLog::of(state), Arc::new(Meters::new()?));
        let notifying = options
            .notifier
            .map(|it| it.follow(watching.clone(), events.clone(), meters.clone()));
        let _notifying = notifying.map(tokio::spawn).map(AbortOnDropHandle::new);
        let shared = Arc::new(OperatorState {
            warden,
            audit,
            meters,
            stop: stop.clone(),
            me,
            election,
            duty,
            abstains,
        });
        let (state, resync) = (state.clone(), options.resync);
        let mut operator = Self {
            state,
            source,
            resync,
            shared,
            first: None,
            events,
            snapshots,
            server: None,
            _notifying,
            _lock: lock,
        };
        sockets
            .url
            .iter()
            .for_each(|url| operator.announce("Listening", format!("the API is at {url}"), false));
        if let Some(term) = term {
            operator.first = Some(operator.begin(term).await?);
        }
        operator.server = Some(sockets.serve(&operator.state, &operator.shared)?);
        Ok((
            operator,
            Handle {
                snapshots: watching,
                events: listening,
                stop,
            },
        ))
    }

    /// Returns once the handle's `stop` is cancelled and the steps under way have ended.
    pub async fn run(self) -> Result<()> {
        let shared = self.shared.clone();
        tokio::select! {
            biased;
            () = systemd::report(&shared) => Ok(()),
            result = self.serve() => result,
        }
    }

    async fn serve(mut self) -> Result<()> {
        if let Some(leadership) = self.first.take() {
            let term = leadership.term();
            let result = self.lead(leadership).await;
            term.resign().await;
            return result;
        }
        let shared = self.shared.clone();
        self.announce("Standby", "it acts once it is elected", false);
        while let Some(Some(term)) = shared.stop.run_until_cancelled(self.elected()).await {
            let result = match self.begin(term.clone()).await {
                Ok(leadership) => {
                    self.note_transition("Active", Ok("it leads")).await;
                    self.lead(leadership).await
                }
                Err(error) => Err(error),
            };
            shared.duty.send_replace(None);
            self.source.rest();
            self.snapshots.send_replace(Arc::default());
            self.note_transition("Standby", result.as_ref().map(|()| "it has stepped down"))
                .await;
            term.resign().await;
            if result.as_ref().is_err_and(is_lasting) {
                return result;
            }
            sleep(PAUSE).await;
        }
        Ok(())
    }

    /// Tells the terminal of this operator itself, which is no event of the cluster's.
    fn announce(&self, reason: &str, message: impl ToString, is_warning: bool) {
        self.events
            .send(Event::new(SystemClock.now(), "operator", reason, message).warn_if(is_warning))
            .ok();
    }

    async fn note_transition(&self, state: &str, result: Result<&str, &anyhow::Error>) {
        let entry = Entry {
            target: "operator".into(),
            ..Entry::of_command(state.to_lowercase(), result)
        };
        self.announce(state, &entry.message, entry.result != Outcome::Done);
        self.shared.audit.record(entry).await;
    }

    async fn elected(&self) -> Option<Arc<dyn Term>> {
        let election = self.shared.election.as_deref()?;
        tokio::select! {
            term = self.campaign(election) => Some(term),
            () = self.stand_by(election) => None,
        }
    }

    /// An operator that was told to stand by is a candidate again once another has led.
    async fn campaign(&self, election: &dyn Election) -> Arc<dyn Term> {
        let mut abstains = self.shared.abstains.subscribe();
        loop {
            if !*abstains.borrow_and_update() {
                tokio::select! {
                    term = election.campaign() => return term,
                    _ = abstains.changed() => {}
                }
            } else if self
                .shared
                .other_leader()
                .await
                .is_ok_and(|leader| leader.is_some())
            {
                self.shared.abstains.send_replace(false);
            } else {
                sleep(PAUSE).await;
            }
        }
    }

    /// Never returns.
    async fn stand_by(&self, election: &dyn Election) {
        let mut was_hindered = false;
        loop {
            sleep(PAUSE).await;
            self.shared.warden.follow_file().await;
            let hindrance = election.hindrance();
            if let Some(cause) = hindrance.as_ref()
                && !was_hindered
            {
                self.announce("Hindered", cause, true);
            }
            was_hindered = hindrance.is_some();
        }
    }
}
