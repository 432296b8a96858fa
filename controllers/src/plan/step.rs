//! One step of a plan.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::block::Block;
use crate::instance::{Change, Instance};
use crate::names::{ContainerId, ContainerName, HostName, ImageRef, InstanceKey};
use crate::operation::{OperationStep, StepState};
use crate::role::Role;
use crate::safety::identity::Clearance;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Start,
    Restart,
    /// Put its files, name or restart policy right while it runs.
    Repair,
    Stop,
    Delete,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a reconciler is to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// Write the files, stop and remove the old container if there is one, then create and start.
    Launch {
        clearance: Clearance,
        image: ImageRef,
        replacing: Option<ContainerId>,
    },
    Start {
        clearance: Clearance,
        container: ContainerId,
    },
    WriteFiles {
        clearance: Clearance,
    },
    /// Give a container its name and restart policy back, and unpause it.
    Restore {
        container: ContainerId,
        rename: bool,
        unpause: bool,
    },
    /// Stop a server that holds no data, without waiting for it.
    Halt {
        container: ContainerId,
    },
    /// Remove the container and move its directories aside.
    Retire {
        container: Option<ContainerId>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    pub role: Role,
    pub host: HostName,
    pub name: ContainerName,
    pub key: InstanceKey,
    pub cause: String,
    pub diff: Vec<Change>,
    /// Why it is not being taken now.
    pub blocked: Option<Block>,
    /// Present exactly when it is not blocked: the instance as it is to be, and the work.
    #[serde(skip)]
    pub work: Option<(Arc<Instance>, Work)>,
}

impl Step {
    pub(super) fn new(
        action: Action,
        instance: &Arc<Instance>,
        cause: impl Into<String>,
        work: Result<Work, Block>,
    ) -> Self {
        Self {
            action,
            role: instance.role(),
            host: instance.host.name.clone(),
            name: instance.name.clone(),
            key: instance.key,
            cause: cause.into(),
            diff: Vec::new(),
            blocked: work.as_ref().err().cloned(),
            work: work.ok().map(|work| (instance.clone(), work)),
        }
    }

    pub(super) fn block(&mut self, block: Block) {
        (self.blocked, self.work) = (Some(block), None);
    }

    pub fn is_held(&self) -> bool {
        self.blocked.as_ref().is_some_and(Block::is_hold)
    }

    /// `HOST/NAME`.
    pub fn label(&self) -> String {
        format!("{}/{}", self.host, self.name)
    }

    pub(crate) fn as_operation_step(&self, state: StepState) -> OperationStep {
        OperationStep { key: self.key, instance: self.label(), cause: self.cause.clone(), state }
    }
}
