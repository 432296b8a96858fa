//! Takes in what a job found or did, and queues what follows from it.

use std::time::Duration;

use adm_controllers::model::event::Event;
use adm_controllers::model::host::Access;
use adm_controllers::model::image::Pin;
use adm_controllers::model::names::{ImageRef, InstanceKey};
use adm_controllers::model::role::{ResourceId, Role};
use adm_controllers::plan::{Order, order};
use adm_controllers::state::backup::Backup;
use adm_controllers::state::observed::{
    HostFault, HostView, LocalImage, MastersView, Probe, Seen, Track,
};
use adm_controllers::workflows::admission;
use adm_controllers::workflows::rescue::backup;
use futures_util::StreamExt;
use tokio::task::JoinError;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::jobs::{Job, Outcome};
use super::{Engine, Message, reconciler};
use crate::{cubefs, hosts};

/// Keeps a step that succeeds without effect from spinning.
const BETWEEN_STEPS: Duration = Duration::from_millis(100);
/// Answers come in bursts, so the plan waits for the rest: while all is well, while a step or a person waits for a fresh
/// look, and otherwise.
const GATHER_CALMLY: Duration = Duration::from_millis(500);
const GATHER_QUICKLY: Duration = Duration::from_millis(20);
const GATHER: Duration = Duration::from_millis(250);
/// A plan's cost grows with the cluster, so a failure that only repeats waits this long for each instance.
const REPEATED_FAILURE_WAITS: Duration = Duration::from_millis(1);

impl Engine {
    pub(super) fn collect(&mut self, joined: Result<(Job, Outcome), JoinError>) {
        // Jobs are never aborted, so this is a bug in one, and its key would stay taken for ever.
        let (job, outcome) =
            joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.queue.finish(&job);
        let is_routine = matches!(&outcome, Outcome::Surveyed(host, Seen { value: Ok(view), .. }, ..)
            if !self.busy && self.observed.view(host).is_some_and(|earlier| earlier.containers == view.containers));
        let is_repeated = !self.busy && outcome.repeats_failure(&self.observed);
        let succeeded = match outcome {
            Outcome::Surveyed(_, _, cluster, _) if cluster != self.ledger.cluster.uuid => true,
            Outcome::Surveyed(host, seen, _, settled) => self.surveyed(host, seen, &settled),
            Outcome::Claimed(host, seen) => {
                self.observed.note_lease(host, seen);
                true
            }
            Outcome::AskedMasters(seen) => self.asked_masters(seen),
            Outcome::Probed(key, seen) => self.probed(key, seen),
            Outcome::Fetched(host, image, result) => self.fetched(host, image, result),
            Outcome::Reconciled(order, result) => self.reconciled(&order, result),
            Outcome::ReadCatalog(seen) => {
                self.observed.catalog = Some(seen);
                true
            }
            Outcome::ReadVolumes(seen, leader) => {
                self.observed.volumes.note(seen, leader);
                true
            }
            Outcome::TriedAccess(gateway, Seen { at, value }) => {
                value
                    .into_iter()
                    .for_each(|(of, outcome)| self.observed.note_try(gateway, of, outcome, at));
                true
            }
            Outcome::Provided(id, result) => self.provided(id, result),
            Outcome::BackedUp(result) => self.backed_up(result.map_err(|cause| cause.to_string())),
            Outcome::Smoked(seen) => {
                self.observed.smoke = Some(seen);
                true
            }
        };
        let delay = if succeeded {
            self.retries.reset(&job);
            if job.acts() {
                BETWEEN_STEPS
            } else {
                self.interval(&job)
            }
        } else {
            self.retries.after_failure(job.clone())
        };
        self.decide_within(self.gathering_time(&job, is_routine, is_repeated));
        self.queue.request(job, Instant::now() + delay);
    }

    /// How long the next plan may wait after `job`.
    fn gathering_time(&self, job: &Job, is_routine: bool, is_repeated: bool) -> Duration {
        let status = &self.snapshot.status;
        let is_demanded = self.snapshot.evidence_since < Some(self.observed.demanded);
        let is_probe = matches!(job, Job::Probe(_) | Job::AskMasters | Job::ReadVolumes);
        let is_lease = matches!(job, Job::Lease(_));
        if is_demanded {
            if is_probe {
                GATHER_QUICKLY
            } else {
                Duration::ZERO
            }
        } else if is_repeated {
            let instances = u32::try_from(status.instances.len()).unwrap_or(u32::MAX);
            (REPEATED_FAILURE_WAITS * instances).max(GATHER_CALMLY)
        } else if is_routine || status.ready && (is_probe || is_lease) {
            GATHER_CALMLY
        } else if !is_probe {
            Duration::ZERO
        } else if self.awaits_look {
            GATHER_QUICKLY
        } else {
            GATHER
        }
    }

    fn surveyed(
        &mut self,
        host: Access,
        seen: Seen<Result<HostView, HostFault>>,
        settled: &[InstanceKey],
    ) -> bool {
        for key in settled {
            if self.settling.remove(key).is_some() {
                self.observed.unsettled.remove(key);
            }
        }
        let fault_of =
            |seen: &Seen<Result<HostView, HostFault>>| seen.value.as_ref().err().cloned();
        let fault = fault_of(&seen);
        let earlier = self.observed.hosts.get(&host).map(fault_of);
        if fault.is_some() != earlier.as_ref().is_some_and(Option::is_some) {
            let name = self
                .ledger
                .instances()
                .find(|instance| instance.host.access == host)
                .map_or(host.to_string(), |instance| instance.host.name.to_string());
            self.unsaved_events.push(match &fault {
                Some(fault) => Event::new(seen.at, name, "HostUnreachable", fault).warn_if(true),
                None => Event::new(seen.at, name, "HostReachable", "it answers again"),
            });
        }
        if let Ok(view) = &seen.value {
            self.probe_new_runs(&host, view, !matches!(earlier, Some(None)));
            self.watch_docker(&host);
        } else {
            let on_host = self
                .ledger
                .records
                .iter()
                .filter(|(_, record)| record.applied.host.access == host);
            on_host.for_each(|(key, _)| self.queue.ensure(Job::Probe(*key), Instant::now()));
        }
        self.observed.hosts.insert(host, seen);
        fault.is_none()
    }

    fn probe_new_runs(&mut self, host: &Access, view: &HostView, host_is_back: bool) {
        let earlier = self.observed.view(host);
        for (key, record) in self
            .ledger
            .records
            .iter()
            .filter(|(_, record)| record.applied.host.access == *host)
        {
            let run = |view: &HostView| {
                view.container_of(&record.id)
                    .map(|container| (container.run.clone(), container.state))
            };
            if host_is_back
                || earlier.map(run) != Some(run(view))
                || !self.observed.tracks.contains_key(key)
            {
                self.queue.request(Job::Probe(*key), Instant::now());
                if key.role == Role::Master {
                    self.queue.request(Job::AskMasters, Instant::now());
                }
            }
        }
    }

    fn watch_docker(&mut self, host: &Access) {
        if self
            .watchers
            .get(host)
            .is_some_and(|watcher| !watcher.is_finished())
        {
            return;
        }
        let hosts = self.outside.hosts.clone();
        let inbox = self.handle.inbox.clone();
        let cluster = self.ledger.cluster.uuid.clone();
        let watched = host.clone();
        let watcher = tokio::spawn(async move {
            let stir = || drop(inbox.send(Message::DockerEvent(watched.clone())));
            hosts
                .changes(&watched, &cluster)
                .await
                .for_each(async |()| stir())
                .await;
            // The first survey tells of the loss, and the second starts a new watcher, without spinning.
            stir();
            sleep(Duration::from_secs(1)).await;
            stir();
        });
        self.watchers
            .insert(host.clone(), AbortOnDropHandle::new(watcher));
    }

    fn asked_masters(&mut self, seen: Seen<Result<MastersView, String>>) -> bool {
        let via_failed = |track: &Seen<Track>| track.value.probe.standing.is_err();
        if seen.value.is_ok()
            && (self.observed.masters().is_none()
                || !self.busy && self.observed.tracks.values().any(via_failed))
        {
            self.request_probes(Instant::now());
        }
        self.observed.note_masters(seen);
        true
    }

    fn probed(&mut self, key: InstanceKey, seen: Seen<Probe>) -> bool {
        let heard = |engine: &Self| {
            engine
                .observed
                .tracks
                .get(&key)
                .is_some_and(|track| track.value.heard_from)
        };
        let heard_before = heard(self);
        let is_first = !self.observed.tracks.contains_key(&key);
        self.observed.note_probe(key, seen);
        if is_first && let Some(track) = self.observed.tracks.get_mut(&key) {
            track.value.doubt();
        }
        // A new master has made its store by now. That must be on record before it counts as Ready.
        if key.role == Role::Master
            && !heard_before
            && heard(self)
            && let Some(record) = self
                .ledger
                .records
                .get(&key)
                .filter(|record| record.ready_as.is_none())
            && self.observed.unsettled.insert(key)
        {
            self.settle(key, record.applied.host.access.clone());
        }
        true
    }

    fn settle(&mut self, key: InstanceKey, host: Access) {
        self.queue
            .request(Job::Survey(host.clone()), Instant::now());
        self.settling.insert(key, host);
    }

    fn fetched(
        &mut self,
        host: Access,
        image: ImageRef,
        result: Result<(Pin, LocalImage), hosts::Error>,
    ) -> bool {
        let now = self.outside.clock.now();
        let error = result.as_ref().err().map(ToString::to_string);
        self.observed
            .fetches
            .entry((host.clone(), image.clone()))
            .or_default()
            .finish(error, now);
        let Ok((pin, local)) = result else {
            return false;
        };
        if !self.ledger.cluster.pins.contains_key(&image) {
            let message = format!(
                "{image} is CubeFS {}, content {}",
                pin.version,
                pin.content.short()
            );
            self.unsaved_events
                .push(Event::new(now, "cluster", "Pinned", message));
            // What kept other hosts from pinning it need not keep them from getting a copy.
            self.observed
                .fetches
                .retain(|(_, other), attempts| *other != image || attempts.progress.is_some());
            admission::pin(&mut self.ledger, image.clone(), pin);
        }
        if let Some(Seen {
            value: Ok(view), ..
        }) = self.observed.hosts.get_mut(&host)
        {
            view.images.insert(image, local);
        }
        true
    }

    fn backed_up(&mut self, result: Result<Backup, String>) -> bool {
        let (now, succeeded) = (self.outside.clock.now(), result.is_ok());
        self.observed.backup.finish(result.clone().err(), now);
        if self
            .observed
            .backup
            .failure()
            .is_none_or(|failure| failure.is_hold())
        {
            self.unsaved_events
                .extend(backup::note_outcome(&mut self.ledger, result, now));
        }
        succeeded
    }

    fn provided(&mut self, id: ResourceId, result: Result<(), cubefs::Error>) -> bool {
        let now = self.outside.clock.now();
        let error = result
            .as_ref()
            .err()
            .map(|cause| format!("the masters say: {cause}"));
        let attempts = self.observed.provisions.entry(id.clone()).or_default();
        let news = error
            .as_ref()
            .filter(|error| attempts.error.as_ref() != Some(error));
        self.unsaved_events
            .extend(news.map(|error| Event::new(now, id, "StepFailed", error).warn_if(true)));
        attempts.finish(error, now);
        for look in [Job::ReadCatalog, Job::ReadVolumes] {
            self.queue.request(look, Instant::now() + BETWEEN_STEPS);
        }
        result.is_ok()
    }

    fn reconciled(&mut self, order: &Order, result: Result<(), reconciler::Failure>) -> bool {
        let (now, instance) = (self.outside.clock.now(), &order.instance);
        let error = result.err().map(|error| error.to_string());
        let attempts = self.observed.steps.entry(instance.key).or_default();
        match &error {
            None => order::complete(&mut self.ledger, order),
            Some(error) if attempts.error.as_ref() != Some(error) => {
                self.unsaved_events
                    .push(Event::new(now, instance.label(), "StepFailed", error).warn_if(true));
            }
            Some(_) => {}
        }
        let succeeded = error.is_none();
        order::note_ended(&mut self.observed, order, error, now);
        if !order.work.leaves_container() {
            self.settle(instance.key, instance.host.access.clone());
        } else {
            [Job::AskMasters, Job::Probe(instance.key)]
                .into_iter()
                .for_each(|job| self.queue.request(job, Instant::now()));
        }
        succeeded
    }
}
