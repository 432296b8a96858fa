//! The engine's jobs: when each is due, and the task that it becomes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use adm_controllers::model::event::Event;
use adm_controllers::model::host::Access;
use adm_controllers::model::image::Pin;
use adm_controllers::model::instance::Instance;
use adm_controllers::model::names::{ClusterUuid, ImageRef, InstanceKey};
use adm_controllers::model::role::{ResourceId, Role};
use adm_controllers::plan::{Order, order, step, surveys};
use adm_controllers::safety::lease::{self, LeaseStatus};
use adm_controllers::safety::smoke;
use adm_controllers::state::backup::Backup;
use adm_controllers::state::observed::catalog::Catalog;
use adm_controllers::state::observed::lease::Answer;
use adm_controllers::state::observed::proofs::{self, Try};
use adm_controllers::state::observed::{
    Attempts, ClientViews, HostFault, HostView, LocalImage, MastersView, Observed, Probe, Seen,
    Survey,
};
use adm_controllers::state::provided;
use adm_controllers::state::world::World;
use adm_controllers::workflows::rescue::backup;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{Engine, Message, looks, reconciler};
use crate::{backups, cubefs, hosts};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Survey(Access),
    Lease(Access),
    AskMasters,
    Probe(InstanceKey),
    Fetch(Access, ImageRef),
    Reconcile(InstanceKey),
    ReadCatalog,
    ReadVolumes,
    /// Users and volumes, through this gateway.
    TryAccess(InstanceKey),
    Provide(ResourceId),
    Smoke,
    Backup,
}

pub enum Outcome {
    /// With the cluster that was looked for, and the instances whose steps had ended before the survey began.
    Surveyed(
        Access,
        Seen<Result<HostView, HostFault>>,
        ClusterUuid,
        Vec<InstanceKey>,
    ),
    Claimed(Access, Seen<Answer>),
    AskedMasters(Seen<Result<MastersView, String>>),
    Probed(InstanceKey, Seen<Probe>),
    Fetched(Access, ImageRef, Result<(Pin, LocalImage), hosts::Error>),
    Reconciled(Box<Order>, Result<(), reconciler::Failure>),
    ReadCatalog(Seen<Result<Catalog, String>>),
    /// With the leading master.
    ReadVolumes(Seen<Result<ClientViews, String>>, Option<InstanceKey>),
    TriedAccess(InstanceKey, Seen<Vec<(Try, proofs::Outcome)>>),
    Provided(ResourceId, Result<(), cubefs::Error>),
    Smoked(Seen<Result<proofs::Results, String>>),
    BackedUp(Result<Backup, hosts::Error>),
}

impl Outcome {
    /// Whether it is a look that has failed just as the last one did.
    pub fn repeats_failure(&self, observed: &Observed) -> bool {
        fn is_same<T, E: PartialEq>(
            seen: &Seen<Result<T, E>>,
            earlier: Option<&Seen<Result<T, E>>>,
        ) -> bool {
            let fault = seen.value.as_ref().err();
            fault.is_some() && fault == earlier.and_then(|earlier| earlier.value.as_ref().err())
        }
        match self {
            Self::Surveyed(host, seen, _, settled) => {
                settled.is_empty() && is_same(seen, observed.hosts.get(host))
            }
            Self::AskedMasters(seen) => is_same(seen, observed.masters.as_ref()),
            Self::Claimed(host, seen) => {
                let earlier = observed.leases.as_ref().and_then(|all| all.get(host));
                matches!(seen.value, Answer::Failed(_))
                    && earlier.is_some_and(|earlier| earlier.value == seen.value)
            }
            _ => false,
        }
    }
}

type Task<T> = BoxFuture<'static, T>;

/// How often servers are asked how they are: while something is going on, and otherwise.
const PROBE_EVERY: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));
/// How often hosts are looked at while something is going on. It must keep their views fresh.
const BUSY_SURVEY_EVERY: Duration = Duration::from_secs(3);
/// How often the volumes' partitions are read: while something is going on, and at the least.
const BUSY_VOLUMES_EVERY: Duration = Duration::from_secs(1);
const IDLE_VOLUMES_EVERY: Duration = Duration::from_secs(30);

impl Job {
    pub fn acts(&self) -> bool {
        matches!(
            self,
            Self::Fetch(..) | Self::Reconcile(_) | Self::Provide(_) | Self::Backup
        )
    }
}

impl Engine {
    /// How long after its last run a look is due again.
    pub(super) fn interval(&self, job: &Job) -> Duration {
        let awaited = |key: &InstanceKey| {
            let instances = &self.snapshot.status.instances;
            let status = instances
                .binary_search_by_key(key, |instance| instance.key)
                .ok()
                .and_then(|index| instances.get(index));
            status.is_none_or(|status| status.block.as_ref().is_some_and(|block| !block.is_hold()))
        };
        match job {
            Job::Survey(_) if self.busy => BUSY_SURVEY_EVERY.min(self.settings.resync),
            Job::Survey(_) => self.settings.resync,
            Job::Lease(_) if self.lease_status() == LeaseStatus::Firm => lease::RENEW_EVERY,
            Job::Lease(_) => Duration::from_secs(1),
            // Looking for a mount's users reads all of a host's processes.
            Job::Probe(key) if self.busy && key.role == Role::Client && !awaited(key) => {
                BUSY_SURVEY_EVERY
            }
            Job::Probe(key) if self.busy || awaited(key) => PROBE_EVERY.0,
            Job::AskMasters if self.busy || self.observed.masters().is_none() => PROBE_EVERY.0,
            Job::ReadCatalog
                if self.plan.storage.is_empty() && self.observed.catalog().is_some() =>
            {
                self.settings.resync
            }
            Job::ReadVolumes if self.busy || self.snapshot.status.is_moving() => BUSY_VOLUMES_EVERY,
            Job::ReadVolumes => self.settings.resync.min(IDLE_VOLUMES_EVERY),
            Job::TryAccess(_) => Duration::from_secs(1),
            Job::ReadCatalog | Job::Smoke => Duration::from_secs(2),
            _ => PROBE_EVERY.1,
        }
    }

    /// Queues what the plan needs, and lets go of whatever it no longer mentions.
    pub(super) fn schedule(&mut self) {
        let now = Instant::now();
        let surveys = surveys::by_host(&self.ledger);
        for (host, survey) in &surveys {
            let looked_at = |old: &Survey| {
                old.directories.is_superset(&survey.directories)
                    && old.questions.paths.is_superset(&survey.questions.paths)
                    && old.questions.peers.is_superset(&survey.questions.peers)
                    && old.searches.is_superset(&survey.searches)
                    && survey
                        .images
                        .keys()
                        .all(|image| old.images.contains_key(image))
            };
            if !self.surveys.get(host).is_some_and(looked_at) {
                self.queue.request(Job::Survey(host.clone()), now);
            }
        }
        self.surveys = surveys;
        self.forget_the_departed();

        for host in lease::places(&self.ledger).into_keys() {
            self.queue.ensure(Job::Lease(host), now);
        }

        let was_busy = self.busy;
        self.busy = self.ledger.is_disturbed() || self.plan.is_busy();
        if self.busy && !was_busy {
            self.request_looks(PROBE_EVERY.0, BUSY_SURVEY_EVERY);
        }
        for step in self.plan.steps.iter().filter(|step| step.work.is_some()) {
            self.queue.ensure(Job::Reconcile(step.key), now);
        }
        for step in self.plan.storage.iter().filter(|step| step.work.is_some()) {
            self.queue.ensure(Job::Provide(step.id.clone()), now);
        }
        if self.observed.masters().is_some() && !provided::storage_ids(&self.ledger).is_empty() {
            self.queue.ensure(Job::ReadCatalog, now);
        }
        if let Some(masters) = self.observed.masters() {
            let watch = &self.observed.volumes;
            let is_outdated = watch.leader != masters.leader;
            self.queue.ensure(Job::ReadVolumes, now);
            if is_outdated || self.busy || self.snapshot.status.is_moving() {
                self.queue
                    .request(Job::ReadVolumes, now + BUSY_VOLUMES_EVERY);
            }
        }
        for gateway in self.plan.tries.keys() {
            self.queue.ensure(Job::TryAccess(*gateway), now);
        }
        if smoke::due(&self.world()).is_some() {
            self.queue.ensure(Job::Smoke, now);
        }
        if backup::due(&self.world()).is_some() {
            self.queue.ensure(Job::Backup, now);
        }
        for fetch in &self.plan.fetches {
            self.queue
                .ensure(Job::Fetch(fetch.host.clone(), fetch.image.clone()), now);
        }
    }

    pub(super) fn lease_status(&self) -> LeaseStatus {
        lease::status(&self.world())
    }

    pub(super) fn world(&self) -> World<'_> {
        World {
            ledger: &self.ledger,
            observed: &self.observed,
            now: self.outside.clock.now(),
        }
    }

    fn forget_the_departed(&mut self) {
        let (surveys, records, observed) =
            (&self.surveys, &self.ledger.records, &mut self.observed);
        self.outside
            .hosts
            .keep_only(&|host| surveys.contains_key(host));
        self.watchers.retain(|host, _| surveys.contains_key(host));
        observed.hosts.retain(|host, _| surveys.contains_key(host));
        if observed.masters().is_none() || provided::storage_ids(&self.ledger).is_empty() {
            observed.catalog = None;
        }
        observed.tracks.retain(|key, _| records.contains_key(key));
        observed
            .additions
            .retain(|key, _| records.contains_key(key));
        observed
            .proofs
            .retain(|(gateway, _), _| records.contains_key(gateway));
        observed.fetches.retain(|(host, image), _| {
            surveys
                .get(host)
                .is_some_and(|survey| survey.images.contains_key(image))
        });
        for (key, _) in self
            .settling
            .extract_if(.., |_, host| !surveys.contains_key(host))
        {
            observed.unsettled.remove(&key);
        }
        // A failure is past once nothing is left to do.
        let pending: BTreeSet<_> = self.plan.steps.iter().map(|step| step.key).collect();
        for (key, attempts) in observed
            .steps
            .iter_mut()
            .filter(|(key, attempts)| attempts.failures > 0 && !pending.contains(key))
        {
            let seen = records.get(key).is_none_or(|record| {
                observed
                    .hosts
                    .get(&record.applied.host.access)
                    .is_some_and(|seen| seen.value.is_ok())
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
        self.queue.request(Job::ReadVolumes, now + probes);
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
        self.outside.hosts.forget_failures();
        self.request_looks(Duration::ZERO, Duration::ZERO);
        self.queue.request(Job::ReadCatalog, Instant::now());
        (self.observed.backup.failures, self.observed.backup.error) = (0, None);
        for instance in self.ledger.instances().filter(|instance| chosen(instance)) {
            let fetch = (instance.host.access.clone(), instance.image.clone());
            let step = (
                Job::Reconcile(instance.key),
                self.observed.steps.get_mut(&instance.key),
            );
            for (job, attempts) in [
                step,
                (
                    Job::Fetch(fetch.0.clone(), fetch.1.clone()),
                    self.observed.fetches.get_mut(&fetch),
                ),
            ] {
                if let Some(attempts) = attempts {
                    *attempts = Attempts {
                        progress: attempts.progress.take(),
                        ..Attempts::default()
                    };
                    self.retries.reset(&job);
                    self.queue.request(job, Instant::now());
                }
            }
        }
    }

    pub(super) fn retry_provisions(&mut self, chosen: impl Fn(&ResourceId) -> bool) {
        for (id, attempts) in self
            .observed
            .provisions
            .iter_mut()
            .filter(|(id, _)| chosen(id))
        {
            (attempts.failures, attempts.error) = (0, None);
            self.retries.reset(&Job::Provide(id.clone()));
            self.queue.request(Job::Provide(id.clone()), Instant::now());
        }
    }

    /// The task for a job that is due, or `None` if nothing calls for it any more.
    pub(super) fn prepare(&mut self, job: Job, stopping: bool) -> Option<Task<(Job, Outcome)>> {
        let task = match &job {
            _ if stopping && job.acts() => None,
            Job::Survey(host) => self.survey_task(host),
            Job::Lease(host) => {
                let claim = self.outside.claim(
                    &self.ledger,
                    &self.settings.holder,
                    host,
                    self.lease_status() == LeaseStatus::Firm,
                );
                claim
                    .zip(Some(host.clone()))
                    .map(|(claim, host)| claim.map(|seen| Outcome::Claimed(host, seen)).boxed())
            }
            Job::AskMasters => {
                let is_due = self.observed.partitions.is_due(self.outside.clock.now());
                let diagnose = is_due || self.ledger.is_disturbed() || self.plan.needs_diagnoses();
                Some(
                    self.outside
                        .ask_masters(&self.ledger, &self.observed, diagnose)
                        .map(Outcome::AskedMasters)
                        .boxed(),
                )
            }
            Job::Probe(key) => self.probe_task(*key),
            Job::Fetch(host, image) => self.fetch_task(host, image),
            Job::Reconcile(key) => self.reconcile_task(*key),
            Job::ReadCatalog => self
                .outside
                .read_catalog(&self.ledger, &self.observed)
                .map(|look| look.map(Outcome::ReadCatalog).boxed()),
            Job::ReadVolumes => {
                (self.outside.read_volumes(&self.ledger, &self.observed)).map(|look| {
                    look.map(|(seen, leader)| Outcome::ReadVolumes(seen, leader))
                        .boxed()
                })
            }
            Job::TryAccess(gateway) => self.access_task(*gateway),
            Job::Provide(id) => self.provide_task(id),
            Job::Backup => self.backup_task(),
            Job::Smoke => smoke::due(&self.world()).map(|trial| {
                let at = self.outside.clock.now();
                self.outside
                    .smoke(&self.ledger, trial)
                    .map(move |value| Outcome::Smoked(Seen { at, value }))
                    .boxed()
            }),
        };
        if task.is_none() {
            self.queue.finish(&job);
        }
        Some(task?.map(|outcome| (job, outcome)).boxed())
    }

    fn survey_task(&self, host: &Access) -> Option<Task<Outcome>> {
        let survey = self.outside.survey(
            host.clone(),
            self.ledger.cluster.uuid.clone(),
            self.surveys.get(host)?.clone(),
        );
        let settled = self
            .settling
            .iter()
            .filter(|(_, on)| *on == host)
            .map(|(key, _)| *key)
            .collect();
        let (host, cluster) = (host.clone(), self.ledger.cluster.uuid.clone());
        Some(
            survey
                .map(|seen| Outcome::Surveyed(host, seen, cluster, settled))
                .boxed(),
        )
    }

    /// An instance that cannot be probed is tried again when its host answers.
    fn probe_task(&self, key: InstanceKey) -> Option<Task<Outcome>> {
        let record = self
            .ledger
            .records
            .get(&key)
            .filter(|record| looks::can_be_probed(&self.observed, record))?;
        Some(
            self.outside
                .probe(
                    &self.ledger,
                    &self.observed,
                    record,
                    record.applied.mount.is_some()
                        && self.plan.steps.iter().any(|step| step.key == key),
                )
                .map(move |seen| Outcome::Probed(key, seen))
                .boxed(),
        )
    }

    fn access_task(&self, gateway: InstanceKey) -> Option<Task<Outcome>> {
        let applied = |key| Some(self.ledger.records.get(&key)?.applied.clone());
        let (master, tries) = (
            applied(self.observed.masters()?.via)?,
            self.plan.tries.get(&gateway)?.clone(),
        );
        let tried = self.outside.try_access(applied(gateway)?, master, tries);
        Some(
            tried
                .map(move |seen| Outcome::TriedAccess(gateway, seen))
                .boxed(),
        )
    }

    fn fetch_task(&mut self, host: &Access, image: &ImageRef) -> Option<Task<Outcome>> {
        let fetch = self
            .plan
            .fetches
            .iter()
            .find(|fetch| fetch.host == *host && fetch.image == *image)?
            .clone();
        let (policy, cluster) = (
            self.ledger.blueprint()?.policy.clone(),
            self.ledger.cluster.uuid.clone(),
        );
        self.observed
            .fetches
            .entry((host.clone(), image.clone()))
            .or_default()
            .progress = Some(format!("fetching {image}"));
        let (hosts, inbox, host, image) = (
            self.outside.hosts.clone(),
            self.handle.inbox.clone(),
            host.clone(),
            image.clone(),
        );
        let progress = Arc::new(move |progress| {
            drop(inbox.send(Message::Fetching(host.clone(), image.clone(), progress)))
        });
        let task = async move {
            let result = hosts.fetch_image(&fetch, &cluster, &policy, progress).await;
            Outcome::Fetched(fetch.host, fetch.image, result)
        };
        Some(task.boxed())
    }

    fn backup_task(&mut self) -> Option<Task<Outcome>> {
        let (order, hosts) = (backup::due(&self.world())?, self.outside.hosts.clone());
        let directory = backups::directory(&order.policy, &self.settings.state);
        self.observed.backup.progress = Some(order.master.label());
        Some(async move { Outcome::BackedUp(hosts.back_up(&order, &directory).await) }.boxed())
    }

    fn provide_task(&mut self, id: &ResourceId) -> Option<Task<Outcome>> {
        let step = self.plan.storage.iter().find(|step| step.id == *id)?;
        let ((provision, master), attempts) = (
            step.work.clone()?,
            self.observed.provisions.entry(id.clone()).or_default(),
        );
        attempts.progress = Some(format!("{}: {}", step.action, step.cause));
        let begun = Event::new(
            self.outside.clock.now(),
            id,
            format!("{:?}", step.action),
            &step.cause,
        );
        self.unsaved_events
            .extend((attempts.failures == 0).then_some(Event {
                action: Some(step.action),
                ..begun
            }));
        self.decide_within(Duration::ZERO);
        let (cubefs, id) = (self.outside.cubefs.clone(), id.clone());
        let (meters, began) = (self.settings.meters.clone(), Instant::now());
        let task = async move {
            let result = cubefs.provide(&master, &id.name, &provision).await;
            meters.reconciled(began.elapsed(), result.is_ok());
            Outcome::Provided(id, result)
        };
        Some(task.boxed())
    }

    /// The caller stores the ledger before the task runs.
    fn reconcile_task(&mut self, key: InstanceKey) -> Option<Task<Outcome>> {
        let step = self
            .plan
            .steps
            .iter()
            .find(|step| step.key == key && step.work.is_some())?;
        let now = self.outside.clock.now();
        let (meters, repairs_drift) = (
            self.settings.meters.clone(),
            step.repairs_drift(&self.ledger),
        );
        let order = order::intend(&mut self.ledger, step, &self.observed, now)?;
        if self
            .observed
            .steps
            .get(&key)
            .is_none_or(|attempts| attempts.failures == 0)
        {
            self.unsaved_events.push(step::start_event(now, step));
        }
        order::note_begun(&mut self.observed, step, &order);
        if !order.work.leaves_container() {
            self.settling.remove(&key);
        }
        self.decide_within(Duration::ZERO);
        let outside = self.outside.clone();
        let lag = self
            .observed
            .view(&order.instance.host.access)
            .map_or(Duration::ZERO, HostView::lag);
        let task = async move {
            let began = Instant::now();
            let result = reconciler::carry_out(&outside, &order, lag).await;
            meters.reconciled(began.elapsed(), result.is_ok());
            if repairs_drift && result.is_ok() {
                meters.repaired_drift(key.role);
            }
            Outcome::Reconciled(Box::new(order), result)
        };
        Some(task.boxed())
    }
}
