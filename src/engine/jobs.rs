//! The engine's jobs: when each is due, and the task that it becomes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use adm_controllers::event::Event;
use adm_controllers::host::Access;
use adm_controllers::image::Pin;
use adm_controllers::instance::Instance;
use adm_controllers::names::{ImageRef, InstanceKey};
use adm_controllers::observed::{Attempts, HostFault, HostView, LocalImage, MastersView, Probe, Seen, Survey};
use adm_controllers::plan::{Action, Order};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{Engine, Message, reconciler};
use crate::hosts;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Survey(Access),
    AskMasters,
    Probe(InstanceKey),
    Fetch(Access, ImageRef),
    Reconcile(InstanceKey),
}

pub enum Outcome {
    /// With the instances whose steps had ended before the survey began.
    Surveyed(Access, Seen<Result<HostView, HostFault>>, Vec<InstanceKey>),
    AskedMasters(Seen<Result<MastersView, String>>),
    Probed(InstanceKey, Seen<Probe>),
    Fetched(Access, ImageRef, Result<(Pin, LocalImage), hosts::Error>),
    Reconciled(Order, Result<(), hosts::Error>),
}

type Task<T> = BoxFuture<'static, T>;

/// How often servers are asked how they are: while something is going on, and otherwise.
const PROBE_EVERY: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));
/// How often hosts are looked at while something is going on. It must keep their views fresh.
const BUSY_SURVEY_EVERY: Duration = Duration::from_secs(3);

impl Job {
    pub fn acts(&self) -> bool {
        matches!(self, Self::Fetch(..) | Self::Reconcile(_))
    }
}

impl Engine {
    /// How long after its last run a look is due again.
    pub(super) fn interval(&self, job: &Job) -> Duration {
        let snapshot = self.snapshots.borrow();
        let awaited = |key: &InstanceKey| {
            let instances = &snapshot.status.instances;
            let status = instances
                .binary_search_by_key(key, |instance| instance.key)
                .ok()
                .and_then(|index| instances.get(index));
            status.is_none_or(|status| status.block.as_ref().is_some_and(|block| !block.is_hold()))
        };
        match job {
            Job::Survey(_) if self.busy => BUSY_SURVEY_EVERY.min(self.settings.resync),
            Job::Survey(_) => self.settings.resync,
            Job::Probe(key) if self.busy || awaited(key) => PROBE_EVERY.0,
            Job::AskMasters if self.busy || self.observed.masters().is_none() => PROBE_EVERY.0,
            _ => PROBE_EVERY.1,
        }
    }

    /// Queues what the plan needs, and lets go of whatever it no longer mentions.
    pub(super) fn schedule(&mut self) {
        let now = Instant::now();
        let surveys = self.ledger.surveys();
        for (host, survey) in &surveys {
            let looked_at = |old: &Survey| {
                old.directories.is_superset(&survey.directories)
                    && survey.images.keys().all(|image| old.images.contains_key(image))
            };
            if !self.surveys.get(host).is_some_and(looked_at) {
                self.queue.request(Job::Survey(host.clone()), now);
            }
        }
        self.surveys = surveys;
        self.forget_the_departed();

        let was_busy = self.busy;
        self.busy = self.ledger.running_operation().is_some() || self.plan.steps.iter().any(|step| !step.is_held());
        if self.busy && !was_busy {
            self.request_looks(PROBE_EVERY.0, BUSY_SURVEY_EVERY);
        }
        for step in self.plan.steps.iter().filter(|step| step.work.is_some()) {
            self.queue.ensure(Job::Reconcile(step.key), now);
        }
        for fetch in &self.plan.fetches {
            self.queue.ensure(Job::Fetch(fetch.host.clone(), fetch.image.clone()), now);
        }
    }

    fn forget_the_departed(&mut self) {
        let (surveys, records, observed) = (&self.surveys, &self.ledger.records, &mut self.observed);
        self.outside.hosts.keep_only(&|host| surveys.contains_key(host));
        self.watchers.retain(|host, _| surveys.contains_key(host));
        observed.hosts.retain(|host, _| surveys.contains_key(host));
        observed.tracks.retain(|key, _| records.contains_key(key));
        observed
            .fetches
            .retain(|(host, image), _| surveys.get(host).is_some_and(|survey| survey.images.contains_key(image)));
        for (key, _) in self.settling.extract_if(.., |_, host| !surveys.contains_key(host)) {
            observed.unsettled.remove(&key);
        }
        // A failure is past once nothing is left to do.
        let pending: BTreeSet<_> = self.plan.steps.iter().map(|step| step.key).collect();
        for (key, attempts) in
            observed.steps.iter_mut().filter(|(key, attempts)| attempts.failures > 0 && !pending.contains(key))
        {
            let seen = records.get(key).is_none_or(|record| {
                observed.hosts.get(&record.applied.host.access).is_some_and(|seen| seen.value.is_ok())
            });
            if seen && !observed.unsettled.contains(key) {
                *attempts = Attempts::default();
                self.retries.reset(&Job::Reconcile(*key));
            }
        }
    }

    /// Has every server asked within `probes`, and every host looked at within `surveys`.
    pub(super) fn request_looks(&mut self, probes: Duration, surveys: Duration) {
        let now = Instant::now();
        self.queue.request(Job::AskMasters, now + probes);
        self.request_probes(now + probes);
        for host in self.surveys.keys() {
            self.queue.request(Job::Survey(host.clone()), now + surveys);
        }
    }

    pub(super) fn request_probes(&mut self, at: Instant) {
        for key in self.ledger.records.keys() {
            self.queue.request(Job::Probe(*key), at);
        }
    }

    /// Discards all evidence as not fresh, and forgets the failures of the chosen instances.
    pub(super) fn look_again(&mut self, chosen: impl Fn(&Instance) -> bool) {
        self.observed.demanded = self.outside.clock.now();
        self.request_looks(Duration::ZERO, Duration::ZERO);
        for instance in self.ledger.instances().filter(|instance| chosen(instance)) {
            let fetch = (instance.host.access.clone(), instance.image.clone());
            let step = (Job::Reconcile(instance.key), self.observed.steps.get_mut(&instance.key));
            for (job, attempts) in
                [step, (Job::Fetch(fetch.0.clone(), fetch.1.clone()), self.observed.fetches.get_mut(&fetch))]
            {
                if let Some(attempts) = attempts {
                    *attempts = Attempts { progress: attempts.progress.take(), ..Attempts::default() };
                    self.retries.reset(&job);
                    self.queue.request(job, Instant::now());
                }
            }
        }
    }

    /// The task for a job that is due, or `None` if nothing calls for it any more.
    pub(super) fn prepare(&mut self, job: Job, stopping: bool) -> Option<Task<(Job, Outcome)>> {
        let task = match &job {
            _ if stopping && job.acts() => None,
            Job::Survey(host) => self.survey_task(host),
            Job::AskMasters => {
                let diagnose = self.ledger.running_operation().is_some()
                    || self.plan.steps.iter().any(|step| step.action == Action::Restart);
                Some(
                    self.outside.ask_masters(&self.ledger, &self.observed, diagnose).map(Outcome::AskedMasters).boxed(),
                )
            }
            Job::Probe(key) => self.probe_task(*key),
            Job::Fetch(host, image) => self.fetch_task(host, image),
            Job::Reconcile(key) => self.reconcile_task(*key),
        };
        if task.is_none() {
            self.queue.finish(&job);
        }
        Some(task?.map(|outcome| (job, outcome)).boxed())
    }

    fn survey_task(&self, host: &Access) -> Option<Task<Outcome>> {
        let survey =
            self.outside.survey(host.clone(), self.ledger.cluster.uuid.clone(), self.surveys.get(host)?.clone());
        let settled = self.settling.iter().filter(|(_, on)| *on == host).map(|(key, _)| *key).collect();
        let host = host.clone();
        Some(survey.map(|seen| Outcome::Surveyed(host, seen, settled)).boxed())
    }

    /// An instance on a host that is out of reach is probed again when that host answers.
    fn probe_task(&self, key: InstanceKey) -> Option<Task<Outcome>> {
        let record =
            self.ledger.records.get(&key).filter(|record| self.observed.view(&record.applied.host.access).is_some())?;
        Some(
            self.outside
                .probe(&self.ledger, &self.observed, record)
                .map(move |seen| Outcome::Probed(key, seen))
                .boxed(),
        )
    }

    fn fetch_task(&mut self, host: &Access, image: &ImageRef) -> Option<Task<Outcome>> {
        let fetch = self.plan.fetches.iter().find(|fetch| fetch.host == *host && fetch.image == *image)?.clone();
        let (policy, cluster) = (self.ledger.blueprint()?.policy.clone(), self.ledger.cluster.uuid.clone());
        self.observed.fetches.entry((host.clone(), image.clone())).or_default().progress =
            Some(format!("fetching {image}"));
        let (hosts, inbox, host, image) =
            (self.outside.hosts.clone(), self.handle.inbox.clone(), host.clone(), image.clone());
        let progress =
            Arc::new(move |progress| drop(inbox.send(Message::Fetching(host.clone(), image.clone(), progress))));
        let task = async move {
            let result = hosts.fetch_image(&fetch, &cluster, &policy, progress).await;
            Outcome::Fetched(fetch.host, fetch.image, result)
        };
        Some(task.boxed())
    }

    /// The caller stores the ledger before the task runs.
    fn reconcile_task(&mut self, key: InstanceKey) -> Option<Task<Outcome>> {
        let step = self.plan.steps.iter().find(|step| step.key == key && step.work.is_some())?;
        let now = self.outside.clock.now();
        let order = self.ledger.intend(step, &self.observed, now)?;
        let attempts = self.observed.steps.entry(key).or_default();
        attempts.progress = Some(format!("{}: {}", step.action, step.cause));
        if attempts.failures == 0 {
            self.unsaved_events.push(Event::of_step(now, step));
        }
        self.observed.unsettled.insert(key);
        self.settling.remove(&key);
        self.decide_within(Duration::ZERO);
        let hosts = self.outside.hosts.clone();
        let task = async move {
            let result = reconciler::carry_out(&*hosts, &order).await;
            Outcome::Reconciled(order, result)
        };
        Some(task.boxed())
    }
}
