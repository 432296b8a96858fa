//! The control loop: look, learn, plan, store the intent, act.
//!
//! One task owns the ledger and all that was seen. Every remote call is a job on the keyed queue
//! and runs in a task of its own, so a slow host delays only its own jobs.

mod access;
mod commands;
mod intake;
mod jobs;
mod leasing;
mod looks;
mod outcomes;
mod queries;
mod queue;
mod reconciler;
mod retry;
mod schedule;
mod storage;
mod tasks;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use adm_controllers::cycle;
use adm_controllers::model::diagnostic::Diagnostic;
use adm_controllers::model::event::Event;
use adm_controllers::model::host::Access;
use adm_controllers::model::names::{ImageRef, InstanceKey};
use adm_controllers::model::time::Timestamp;
use adm_controllers::plan::Plan;
use adm_controllers::report::status::{Status, Waits};
use adm_controllers::safety::lease::LeaseStatus;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::observed::{Observed, Survey};
use adm_controllers::state::world::World;
use adm_controllers::tools::advisor::HostFacts;
use adm_controllers::workflows::admission;
use adm_controllers::workflows::maintenance::session::Sessions;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use utoipa::ToSchema;

use self::jobs::{Job, Outcome};
pub use self::leasing::Holder;
use self::queue::Queue;
use self::retry::Retries;
pub use self::storage::Credentials;
use crate::clock::{Clock, SystemClock};
use crate::cubefs::{self, CubeFs};
use crate::hosts::{Fleet, Hosts};
use crate::monitoring::Meters;
use crate::source::Offer;
use crate::source::git::Checkouts;
use crate::store::{self, Journal, Snapshot, StatusUpdate};

/// A stored status that has not changed is dated anew this often, so that its age is true.
const STORE_STATUS_EVERY: Duration = Duration::from_secs(10);
/// A status that keeps changing is stored no more often than this.
const STORE_STATUS_AT_MOST: Duration = Duration::from_millis(500);

/// The world outside the store, as a simulation can replace it.
#[derive(Clone)]
pub struct Surroundings {
    pub hosts: Arc<dyn Hosts>,
    pub cubefs: Arc<dyn CubeFs>,
    pub clock: Arc<dyn Clock>,
}

impl Surroundings {
    /// Relative paths in the manifests lie in `folder`.
    pub fn real(folder: &Path) -> Self {
        let fleet = Arc::new(Fleet::new(folder.into()));
        Self {
            hosts: fleet.clone(),
            cubefs: Arc::new(cubefs::Client(fleet)),
            clock: Arc::new(SystemClock),
        }
    }
}

pub struct Settings {
    /// How often hosts are looked at when nothing is going on.
    pub resync: Duration,
    pub jitter_seed: u64,
    pub holder: Holder,
    /// The state directory, where backups go by default.
    pub state: PathBuf,
    /// What the last operator was waiting for.
    pub waits: Waits,
    /// False once another operator may lead.
    pub may_act: Arc<dyn Fn() -> bool + Send + Sync>,
    pub meters: Arc<Meters>,
}

/// What came of a reading that someone asked for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Synced {
    pub revision: u64,
    /// A status whose evidence is not older than this tells of the world after the request.
    pub at: Timestamp,
    /// If there are any, the source could not be read or was refused, and `revision` is the last good one.
    pub faults: Vec<Diagnostic>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("{0}")]
    LeaseLost(String),
}

enum Message {
    Command(commands::Command),
    Query(queries::Query),
    Source(Box<Offer>, Option<oneshot::Sender<Synced>>),
    Facts(oneshot::Sender<HostFacts>),
    /// Docker has reported a change on this host.
    DockerEvent(Access),
    Fetching(Access, ImageRef, String),
}

/// The way to talk to a running engine.
#[derive(Clone)]
pub struct Handle {
    inbox: mpsc::UnboundedSender<Message>,
    /// After the first, none tells of anything that is not stored yet.
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    pub events: broadcast::Sender<Event>,
    /// Cancelling it ends the engine once the steps under way have ended.
    pub stop: CancellationToken,
}

impl Handle {
    pub fn offer(&self, offer: Offer) {
        self.inbox.send(Message::Source(offer.into(), None)).ok();
    }

    /// Also has everything looked at, and whatever failed tried again, at once. `None` if the engine has ended.
    pub async fn sync(&self, offer: Offer) -> Option<Synced> {
        let (reply, synced) = oneshot::channel();
        self.inbox
            .send(Message::Source(offer.into(), Some(reply)))
            .ok()?;
        synced.await.ok()
    }

    /// Of the hosts that answered when they were last looked at.
    pub async fn facts(&self) -> Option<HostFacts> {
        let (reply, facts) = oneshot::channel();
        self.inbox.send(Message::Facts(reply)).ok()?;
        facts.await.ok()
    }
}

pub struct Engine {
    outside: Surroundings,
    settings: Settings,
    journal: Journal,
    ledger: Ledger,
    observed: Observed,
    plan: Plan,
    snapshot: Arc<Snapshot>,
    checkouts: Option<Arc<Checkouts>>,
    surveys: BTreeMap<Access, Survey>,
    queue: Queue<Job>,
    retries: Retries<Job>,
    tasks: JoinSet<(Job, Outcome)>,
    watchers: BTreeMap<Access, AbortOnDropHandle<()>>,
    /// Unsettled instances whose next survey settles them.
    settling: BTreeMap<InstanceKey, Access>,
    /// Whether a step is waiting on evidence. One that waits on a person needs no hurry.
    busy: bool,
    /// Of the plan in force. It is asked after every probe, and would take a pass over all steps.
    awaits_look: bool,
    /// When the plan must next be made afresh.
    decide_by: Option<Instant>,
    unsaved_events: Vec<Event>,
    unsent_answers: Vec<commands::Answer>,
    sessions: Sessions,
    status_stored: Option<(Instant, Arc<Snapshot>)>,
    handle: Handle,
    inbox: mpsc::UnboundedReceiver<Message>,
    snapshots: watch::Sender<Arc<Snapshot>>,
}

impl Engine {
    /// `first` is the source as it is now: no status is given before it has been considered.
    pub fn new(
        outside: Surroundings,
        settings: Settings,
        journal: Journal,
        mut ledger: Ledger,
        first: Offer,
    ) -> Self {
        admission::resolve_again(&mut ledger);
        let (sender, inbox) = mpsc::unbounded_channel();
        let (snapshots, watching) = watch::channel(Arc::default());
        let mut engine = Self {
            retries: Retries::new(settings.jitter_seed),
            outside,
            settings,
            journal,
            ledger,
            observed: Observed {
                leases: Some(BTreeMap::new()),
                ..Observed::default()
            },
            plan: Plan::default(),
            snapshot: Arc::default(),
            checkouts: None,
            surveys: BTreeMap::new(),
            queue: Queue::default(),
            tasks: JoinSet::new(),
            watchers: BTreeMap::new(),
            settling: BTreeMap::new(),
            busy: false,
            awaits_look: false,
            decide_by: None,
            unsaved_events: Vec::new(),
            unsent_answers: Vec::new(),
            sessions: Sessions::new(),
            status_stored: None,
            handle: Handle {
                inbox: sender,
                snapshots: watching,
                events: broadcast::channel(1024).0,
                stop: CancellationToken::new(),
            },
            inbox,
            snapshots,
        };
        engine.consider(first);
        engine.decide();
        engine.snapshots.send_replace(engine.snapshot.clone());
        engine
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs until stopped, or until another operator is seen to hold the lease. It ends at once if the store fails, since intent could no longer be recorded.
    pub async fn run(mut self) -> Result<(), Error> {
        let stop = self.handle.stop.clone();
        let mut lost = None;
        loop {
            if let LeaseStatus::Lost(cause) = self.lease_status() {
                lost.get_or_insert(cause);
            }
            let stopping = stop.is_cancelled() || lost.is_some();
            if stopping
                && !self
                    .queue
                    .running()
                    .any(|job| matches!(job, Job::Reconcile(_) | Job::Provide(_) | Job::Backup))
            {
                self.decide();
                self.status_stored = None;
                self.save().await?;
                // A renewal that is on its way must not come after the release.
                self.tasks.shutdown().await;
                self.outside
                    .release(&self.ledger, &self.settings.holder, &self.observed)
                    .await;
                return lost.map_or(Ok(()), |cause| Err(Error::LeaseLost(cause)));
            }
            self.turn(stopping).await?;
            let wake = self
                .queue
                .next_due()
                .into_iter()
                .chain(self.decide_by)
                .min();
            tokio::select! {
                biased;
                Some(message) = self.inbox.recv() => self.receive(message),
                Some(joined) = self.tasks.join_next() => self.collect(joined),
                () = stop.cancelled(), if !stopping => {}
                () = sleep_until(wake.unwrap_or_else(|| Instant::now() + STORE_STATUS_EVERY)) => {}
            }
            while let Some(joined) = self.tasks.try_join_next() {
                self.collect(joined);
            }
        }
    }

    async fn turn(&mut self, stopping: bool) -> Result<(), store::Error> {
        let now = Instant::now();
        let mut due = self.queue.take_due(now);
        // An action is only ever taken from a plan that knows all that has come in.
        let deciding = self
            .decide_by
            .is_some_and(|by| by <= now || due.iter().any(Job::acts));
        if deciding {
            self.decide();
            due.extend(self.queue.take_due(Instant::now()));
        }
        let acting = due.iter().any(Job::acts);
        let tasks: Vec<_> = due
            .into_iter()
            .filter_map(|job| self.prepare(job, stopping))
            .collect();
        self.settings
            .meters
            .queued(self.queue.running().count(), self.queue.waiting());
        if deciding || acting {
            self.save().await?;
        }
        for mut task in tasks {
            // Asked at every wake-up, so that a process which was frozen past its term takes no further step.
            let may_act = self.settings.may_act.clone();
            self.tasks.spawn(poll_fn(move |context| {
                if may_act() {
                    task.as_mut().poll(context)
                } else {
                    Poll::Pending
                }
            }));
        }
        Ok(())
    }

    fn decide_within(&mut self, delay: Duration) {
        let by = Instant::now() + delay;
        self.decide_by = Some(self.decide_by.map_or(by, |sooner| sooner.min(by)));
    }

    fn decide(&mut self) {
        let (now, began) = (self.outside.clock.now(), Instant::now());
        self.decide_by = None;
        let round = cycle::run(
            &mut self.ledger,
            &mut self.observed,
            &mut self.sessions,
            now,
        );
        self.plan = round.plan;
        self.awaits_look = self.plan.awaits_look();
        self.unsaved_events.extend(round.events);
        if round.has_adopted_cluster {
            self.watchers.clear();
            self.surveys.clear();
        }
        if self.plan.has_decisions() {
            self.decide_within(Duration::ZERO);
        }
        self.schedule();

        let world = World {
            ledger: &self.ledger,
            observed: &self.observed,
            now,
        };
        let status = Status::following(&world, &self.plan, &mut self.settings.waits);
        self.unsaved_events
            .extend(status.events_since(&self.snapshot.status, now));
        self.snapshot = Arc::new(Snapshot::new(status, &world));
        self.settings.meters.planned(began.elapsed(), &self.plan);
    }

    async fn save(&mut self) -> Result<(), store::Error> {
        let snapshot = self.snapshot.clone();
        let (update, wait) = match &self.status_stored {
            None => (StatusUpdate::Whole(&snapshot), Duration::ZERO),
            Some((at, stored)) if stored.status == snapshot.status => (
                StatusUpdate::StillTrue(&snapshot),
                STORE_STATUS_EVERY.saturating_sub(at.elapsed()),
            ),
            Some((at, _)) => (
                StatusUpdate::Whole(&snapshot),
                STORE_STATUS_AT_MOST.saturating_sub(at.elapsed()),
            ),
        };
        self.journal
            .save(
                &self.ledger,
                &self.unsaved_events,
                wait.is_zero().then_some(update),
            )
            .await?;
        // Before any job of a new revision looks for its files.
        self.checkouts
            .iter()
            .for_each(|checkouts| checkouts.follow(&self.ledger));
        self.snapshots.send_replace(snapshot.clone());
        if wait.is_zero() {
            self.status_stored = Some((Instant::now(), snapshot));
        } else {
            self.decide_within(wait);
        }
        for event in self.unsaved_events.drain(..) {
            self.handle.events.send(event).ok();
        }
        self.unsent_answers.drain(..).for_each(|answer| answer());
        Ok(())
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Command(command) => self.receive_command(command),
            Message::Query(query) => query(self),
            Message::Facts(reply) => {
                let hosts = self
                    .ledger
                    .blueprint()
                    .into_iter()
                    .flat_map(|blueprint| &blueprint.hosts);
                let facts = hosts.filter_map(|(ip, host)| {
                    Some((*ip, self.observed.view(&host.access)?.facts.clone()))
                });
                reply.send(facts.collect()).ok();
            }
            Message::DockerEvent(host) => self.queue.request(Job::Survey(host), Instant::now()),
            Message::Fetching(host, image, progress) => {
                if let Some(running) = self
                    .observed
                    .fetches
                    .get_mut(&(host, image))
                    .and_then(|fetch| fetch.progress.as_mut())
                {
                    *running = progress;
                    self.decide_within(Duration::from_millis(200));
                }
            }
            Message::Source(offer, reply) => {
                let doubt = self.consider(*offer);
                if let Some(reply) = reply {
                    self.retry_provisions(|_| true);
                    self.look_again(|_| true);
                    self.decide();
                    self.decide_within(Duration::ZERO);
                    let revision = self.ledger.revision_number();
                    let faults = doubt
                        .map_or_else(|| self.observed.source_faults.clone(), |doubt| vec![doubt]);
                    let synced = Synced {
                        revision,
                        at: self.observed.demanded,
                        faults,
                    };
                    self.unsent_answers
                        .push(Box::new(move || drop(reply.send(synced))));
                }
            }
        }
    }
}
