//! What a person asks for when something has broken for good, or must stand still.
//!
//! A request only says what may be done. Whether it is due is decided afresh from evidence, so a healthy host that
//! is named by mistake loses nothing.

pub mod backup;
pub mod loss;
pub(crate) mod rebuild;
pub mod renewal;
pub mod restore;
pub mod stops;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::access::{Caller, Service};
use crate::event::Event;
use crate::ledger::Ledger;
use crate::names::{HostPath, InstanceKey, list};
use crate::observed::Observed;
use crate::operation::{Operation, OperationKind, OperationStep};
use crate::plan::Action;
use crate::request::Refusal;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Rescue {
    Replace {
        host: Ipv4Addr,
        disk: Option<HostPath>,
    },
    DeclareLost(Ipv4Addr),
    /// Drops a lost host's tombstone.
    Forget(Ipv4Addr),
    Stop(BTreeSet<InstanceKey>),
    /// With `force`, mounts that are in use go too.
    StopAll {
        force: bool,
    },
    Start(BTreeSet<InstanceKey>),
    Backup,
    Restore(Box<restore::Source>),
}

/// What an operation must remember besides its steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Replace(Vec<renewal::Renewal>),
    StopAll { force: bool },
    Restore(Box<restore::Restoration>),
}

impl Rescue {
    pub fn service(&self) -> Service {
        match self {
            Self::Stop(_) | Self::Start(_) | Self::Backup => Service::Submit,
            Self::Replace { .. } | Self::DeclareLost(_) | Self::Forget(_) | Self::StopAll { .. } => Service::Approve,
            Self::Restore(_) => Service::Admin,
        }
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Replace { .. } => "replace",
            Self::DeclareLost(_) => "host-lost",
            Self::Forget(_) => "host-forget",
            Self::Stop(_) | Self::StopAll { .. } => "stop",
            Self::Start(_) => "start",
            Self::Backup => "backup",
            Self::Restore(_) => "restore",
        }
    }

    pub fn target(&self) -> String {
        match self {
            Self::Replace { host, disk: Some(disk) } => format!("{host}:{disk}"),
            Self::Replace { host, .. } | Self::DeclareLost(host) | Self::Forget(host) => host.to_string(),
            Self::Stop(instances) | Self::Start(instances) => list(instances),
            Self::StopAll { .. } | Self::Backup => "cluster".into(),
            Self::Restore(source) => source.to_string(),
        }
    }
}

fn impossible<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Impossible(why.into()))
}

impl Ledger {
    pub(crate) fn rescue(&mut self, rescue: Rescue, caller: &Caller, now: Timestamp) -> Result<Event, Refusal> {
        let by = caller.user.as_str();
        if self.committed().is_none() && !matches!(rescue, Rescue::Stop(_) | Rescue::StopAll { .. } | Rescue::Start(_))
        {
            return impossible("the cluster has no volume yet, so edit the manifests, and adm forms it afresh");
        }
        match rescue {
            Rescue::Replace { host, disk } => self.replace(host, disk, by, now),
            Rescue::DeclareLost(host) => self.declare_lost(host, by, now),
            Rescue::Forget(host) => self.forget_host(host, by, now),
            Rescue::Stop(instances) => self.stop(&instances, caller, now),
            Rescue::StopAll { force } => Ok(self.stop_all(force, by, now)),
            Rescue::Start(instances) => self.start(&instances, by, now),
            Rescue::Backup => self.ask_for_backup(by, now),
            Rescue::Restore(source) => self.restore(*source, by, now),
        }
    }

    pub(crate) fn advance_rescues(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        self.advance_stops(observed, now);
        let (renewed, buried) = (self.advance_renewals(observed, now), self.advance_losses(observed, now));
        [renewed, buried, self.advance_restore(observed, now)].concat()
    }

    fn open_of(&self, kind: OperationKind) -> impl Iterator<Item = &Operation> {
        self.open_operations().filter(move |operation| operation.kind == kind)
    }

    fn step(&self, key: InstanceKey, action: Action, cause: impl Into<String>) -> OperationStep {
        let label = self.records.get(&key).map(|record| &record.applied).or(self.wanted(key)).map(|it| it.label());
        OperationStep::pending(key, label.unwrap_or(key.to_string()), action, cause.into())
    }

    fn begin(
        &mut self,
        kind: OperationKind,
        task: Option<Task>,
        steps: Vec<OperationStep>,
        by: &str,
        now: Timestamp,
    ) -> Event {
        let event = self.open_operation(kind, by, steps, now);
        if let Some(operation) = self.operations.last_mut() {
            operation.task = task;
        }
        event
    }
}
