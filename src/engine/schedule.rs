//! When each job is due.

use std::collections::BTreeSet;
use std::time::Duration;

use adm_controllers::model::instance::Instance;
use adm_controllers::model::names::InstanceKey;
use adm_controllers::model::role::{ResourceId, Role};
use adm_controllers::plan::surveys;
use adm_controllers::safety::lease::{self, LeaseStatus};
use adm_controllers::safety::smoke;
use adm_controllers::state::observed::{Attempts, Survey};
use adm_controllers::state::provided;
use adm_controllers::state::world::World;
use adm_controllers::workflows::rescue::backup;
use tokio::time::Instant;

use super::Engine;
use super::jobs::Job;

/// How often a server is asked how it is: while something waits for it, and while nothing is going on.
const AWAITED_PROBE_EVERY: Duration = Duration::from_millis(500);
const IDLE_PROBE_EVERY: Duration = Duration::from_secs(5);
/// While work is due on others, the servers share one probe in this time, as far as that keeps their evidence fresh.
const BETWEEN_BYSTANDERS: Duration = Duration::from_millis(5);
/// How often hosts are looked at while something is going on. It must keep their views fresh.
const BUSY_SURVEY_EVERY: Duration = Duration::from_secs(3);
/// How often the volumes' partitions are read: while something is going on, and at the least.
const BUSY_VOLUMES_EVERY: Duration = Duration::from_secs(1);
const IDLE_VOLUMES_EVERY: Duration = Duration::from_secs(30);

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
            Job::Probe(key) if awaited(key) => AWAITED_PROBE_EVERY,
            // Looking for a mount's users reads all of a host's processes.
            Job::Probe(key) if self.busy && key.role == Role::Client => BUSY_SURVEY_EVERY,
            Job::Probe(_) if self.busy => {
                let servers = u32::try_from(self.ledger.records.len()).unwrap_or(u32::MAX);
                (BETWEEN_BYSTANDERS * servers).clamp(AWAITED_PROBE_EVERY, BUSY_SURVEY_EVERY)
            }
            Job::AskMasters if self.busy || self.observed.masters().is_none() => {
                AWAITED_PROBE_EVERY
            }
            Job::ReadCatalog
                if self.plan.storage.is_empty() && self.observed.catalog().is_some() =>
            {
                self.settings.resync
            }
            Job::ReadVolumes if self.busy || self.snapshot.status.is_moving() => BUSY_VOLUMES_EVERY,
            Job::ReadVolumes => self.settings.resync.min(IDLE_VOLUMES_EVERY),
            Job::TryAccess(_) => Duration::from_secs(1),
            Job::ReadCatalog | Job::Smoke => Duration::from_secs(2),
            _ => IDLE_PROBE_EVERY,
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
            self.request_looks(AWAITED_PROBE_EVERY, BUSY_SURVEY_EVERY);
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
        let surveys = &self.surveys;
        let records = &self.ledger.records;
        let observed = &mut self.observed;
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
}
