//! Backups of the masters, which alone know which partitions make up a volume and where they are.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::impossible;
use crate::block::{Block, Reason};
use crate::event::Event;
use crate::image::Version;
use crate::instance::Instance;
use crate::lease::{self, Grip};
use crate::ledger::{Ledger, Record};
use crate::names::{ClusterUuid, ContainerId, Digest, ImageRef};
use crate::operation::{OperationKind, OperationState, StepState};
use crate::plan::{Action, image_on_host};
use crate::request::Refusal;
use crate::role::Role;
use crate::safety::gate;
use crate::time::Timestamp;
use crate::upgrade;
use crate::world::World;

pub const FORMAT: u32 = 1;
/// Each try copies the whole store, so one that keeps failing is not repeated sooner.
const AFTER_FAILURES: Duration = Duration::from_secs(300);

/// The Cluster's `backup`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// On adm's machine. Without one, `backups` in the state directory.
    pub directory: Option<String>,
    pub every: Option<Duration>,
    pub keep: usize,
    pub before_upgrade: bool,
}

/// What lies beside an archive. Its form is stored data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backup {
    pub format: u32,
    /// The archive, on adm's machine.
    pub file: String,
    pub cluster: ClusterUuid,
    pub taken: Timestamp,
    pub cause: Cause,
    pub revision: u64,
    pub version: Option<Version>,
    pub bytes: u64,
    pub sha256: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Request,
    Upgrade,
    Schedule,
}

#[derive(Clone, Debug)]
pub struct Order {
    pub master: Arc<Instance>,
    pub container: ContainerId,
    /// What its host calls its image.
    pub image: ImageRef,
    pub policy: Policy,
    /// Without its file, size and checksum.
    pub backup: Backup,
}

impl Default for Policy {
    fn default() -> Self {
        Self { directory: None, every: Some(Duration::from_secs(6 * 3600)), keep: 28, before_upgrade: true }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn age(world: &World<'_>) -> Option<Duration> {
    Some(world.now.gap(world.ledger.cluster.last_backup.as_ref()?.taken))
}

/// `None` unless one is due, and a master that has caught up can give it. That master does not stop for it.
pub fn due(world: &World<'_>) -> Option<Order> {
    let (ledger, attempts) = (world.ledger, &world.observed.backup);
    let wanted = ledger.committed().and(ledger.blueprint())?;
    let is_late = wanted.policy.backup.every.is_some_and(|every| age(world).is_none_or(|age| age >= every));
    let is_asked = ledger.open_of(OperationKind::Backup).any(|operation| operation.state == OperationState::Running);
    let causes = [
        (is_asked, Cause::Request),
        (upgrade::awaits_backup(ledger, wanted), Cause::Upgrade),
        (is_late, Cause::Schedule),
    ];
    let (_, cause) = causes.into_iter().find(|(is_due, _)| *is_due)?;
    // Two operators would use the same directory on the host.
    matches!(lease::grip(world), Grip::Firm | Grip::Unopposed(_)).then_some(())?;
    let is_resting = attempts.failure().is_some_and(|it| it.is_hold())
        && attempts.finished.is_some_and(|at| world.now.gap(at) < AFTER_FAILURES);
    let leader = world
        .masters()
        .ok()
        .filter(|_| {
            attempts.progress.is_none()
                && !is_resting
                && ledger.cluster.membership.pending.is_none()
                && ledger.restoration().is_none()
        })?
        .leader;
    let order = |record: &Record| {
        let (master, serving) = (record.applied.clone(), gate::require_caught_up(world, record).ok()?);
        let image = image_on_host(world, &master, world.view(&master.host).ok()?).ok()?;
        // A newer backup than the one that was restored may still be needed.
        let keep = if ledger.cluster.aftermath.unverified.is_empty() { wanted.policy.backup.keep } else { usize::MAX };
        let policy = Policy { keep, ..wanted.policy.backup.clone() };
        let (cluster, revision, version) =
            (ledger.cluster.uuid.clone(), ledger.revision_number(), ledger.version_of(&master));
        let backup = Backup {
            format: FORMAT,
            file: String::new(),
            cluster,
            taken: world.now,
            cause,
            revision,
            version,
            bytes: 0,
            sha256: "".into(),
        };
        Some(Order { master, container: serving.container.id.clone(), image, policy, backup })
    };
    let is_free = |record: &&Record| ledger.is_member(&record.applied) && ledger.lent(record.applied.key.ip).is_none();
    let mut orders: Vec<_> = ledger.records_of(Role::Master).filter(is_free).filter_map(order).collect();
    // A follower has less to do. After a failure, the next is tried.
    orders.sort_by_key(|order| Some(order.master.key) == leader);
    let turn = (attempts.failures as usize).checked_rem(orders.len())?;
    Some(orders.swap_remove(turn))
}

/// What an upgrade waits for until its backup has been taken.
pub(crate) fn wait(world: &World<'_>) -> Block {
    match world.observed.backup.failure().filter(Block::is_hold) {
        Some(failure) => Block::hold(
            Reason::StepFailed,
            format!("the masters could not be backed up before the upgrade: {}", failure.message),
            "mend that and run `adm backup`, or set `backup.beforeUpgrade: false`",
        ),
        None => Block::wait(Reason::InProgress, "the masters are backed up first")
            .with_hint("set `backup.beforeUpgrade: false`"),
    }
}

/// Says so if the schedule has not been kept.
pub fn staleness(world: &World<'_>) -> Option<String> {
    let every = world.ledger.committed().and(world.ledger.blueprint())?.policy.backup.every?;
    let failure = world.observed.backup.failure().filter(Block::is_hold);
    let what = match age(world) {
        Some(age) if age > every.saturating_mul(2) => format!(
            "the last backup of the masters is over {} old",
            humantime::format_duration(every.saturating_mul(2))
        ),
        None if world.now.gap(world.ledger.cluster.state_born) > every.saturating_mul(2) => {
            "the masters have never been backed up".into()
        }
        _ => failure.as_ref().map(|_| "the masters cannot be backed up".to_owned())?,
    };
    Some(format!(
        "{what}{}; run `adm backup`",
        failure.map_or(String::new(), |failure| format!(" ({})", failure.message))
    ))
}

impl Ledger {
    pub(super) fn ask_for_backup(&mut self, by: &str, now: Timestamp) -> Result<Event, Refusal> {
        let Some(key) = self.records_of(Role::Master).next().map(|record| record.applied.key) else {
            return impossible("the cluster has no master");
        };
        let mut step =
            self.step(key, Action::Backup, "a master's store is copied to the operator's machine, while it runs");
        step.instance = "a master".into();
        Ok(self.begin(OperationKind::Backup, None, vec![step], by, now))
    }

    /// It answers those who asked before it began. An error is one that has kept coming.
    pub fn note_backup(&mut self, outcome: Result<Backup, String>, now: Timestamp) -> Vec<Event> {
        let (state, message) = match &outcome {
            Ok(backup) => (OperationState::Succeeded, format!("the masters are backed up in {}", backup.file)),
            Err(cause) => (OperationState::Failed, format!("the masters could not be backed up: {cause}")),
        };
        let mut events = vec![
            Event::new(now, "cluster", if outcome.is_ok() { "BackedUp" } else { "BackupFailed" }, &message)
                .warn_if(outcome.is_err()),
        ];
        let began = outcome.as_ref().map_or(now, |backup| backup.taken);
        for operation in self
            .operations
            .iter_mut()
            .filter(|it| it.kind == OperationKind::Backup && it.is_open() && it.started <= began)
        {
            operation
                .steps
                .iter_mut()
                .for_each(|step| step.end(if outcome.is_ok() { StepState::Done } else { StepState::Failed }, now));
            events.push(operation.enter(state, message.clone(), now));
        }
        self.cluster.last_backup = outcome.ok().or(self.cluster.last_backup.take());
        events
    }
}
