//! The cluster as zones, nodesets, hosts and instances, each with one state.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde::Serialize;
use utoipa::ToSchema;

use crate::model::block::Reason;
use crate::model::names::{ContainerName, HostName, InstanceKey, ResourceName};
use crate::model::role::Role;
use crate::report::status::{InstanceStatus, Status};
use crate::state::world::World;

/// The later one is the more pressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// A host without instances.
    Empty,
    Ready,
    /// It serves, and a change is due.
    Pending,
    Lent,
    /// On purpose.
    Stopped,
    /// It serves, with a warning.
    Degraded,
    /// It does not serve, and is on its way there.
    Working,
    /// It needs a person.
    Stalled,
    Down,
    /// A host that a person has declared so.
    Lost,
}

/// Bytes of a datanode's disks, or of a metanode's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Usage {
    pub used: u64,
    pub capacity: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Zone {
    pub name: ResourceName,
    pub nodesets: Vec<Nodeset>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Nodeset {
    pub name: ResourceName,
    pub hosts: Vec<HostTile>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct HostTile {
    pub name: HostName,
    #[schema(value_type = String, format = Ipv4)]
    pub ip: Ipv4Addr,
    pub state: State,
    pub instances: Vec<InstanceTile>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct InstanceTile {
    pub name: ContainerName,
    pub role: Role,
    pub port: u16,
    pub ready: bool,
    pub state: State,
    pub reason: Option<Reason>,
    pub usage: Option<Usage>,
}

impl State {
    pub fn of(instance: &InstanceStatus) -> Self {
        use Reason::{CrashLoop, HostUnreachable, Inactive, NotRunning, StepFailed};
        match &instance.block {
            Some(block) if block.reason == Reason::Lent => Self::Lent,
            Some(block) if block.reason == Reason::Stopped => Self::Stopped,
            Some(block)
                if block.is_hold()
                    && (instance.ready || !matches!(block.reason, CrashLoop | HostUnreachable)) =>
            {
                Self::Stalled
            }
            _ if instance.ready && !instance.warnings.is_empty() => Self::Degraded,
            Some(_) if instance.ready => Self::Pending,
            None if instance.ready => Self::Ready,
            Some(block)
                if matches!(
                    block.reason,
                    CrashLoop | HostUnreachable | Inactive | NotRunning | StepFailed
                ) =>
            {
                Self::Down
            }
            _ => Self::Working,
        }
    }
}

impl Usage {
    /// `None` until the node has told the masters.
    pub fn of(world: &World<'_>, key: InstanceKey) -> Option<Self> {
        let standing = world
            .standing(key)
            .filter(|standing| standing.capacity > 0)?;
        Some(Self {
            used: standing.used,
            capacity: standing.capacity,
        })
    }
}

/// Hosts come in the order of their addresses.
pub fn zones(status: &Status, usage: impl Fn(InstanceKey) -> Option<Usage>) -> Vec<Zone> {
    let mut on_host: BTreeMap<Ipv4Addr, Vec<InstanceTile>> = BTreeMap::new();
    for instance in status.instances.iter() {
        on_host
            .entry(instance.key.ip)
            .or_default()
            .push(InstanceTile {
                name: instance.name.clone(),
                role: instance.role,
                port: instance.key.listen,
                ready: instance.ready,
                state: State::of(instance),
                reason: instance.block.as_ref().map(|block| block.reason),
                usage: usage(instance.key),
            });
    }
    let mut zones: BTreeMap<&ResourceName, BTreeMap<&ResourceName, Vec<HostTile>>> =
        BTreeMap::new();
    for host in &status.hosts {
        let instances = on_host.remove(&host.ip).unwrap_or_default();
        let state = instances
            .iter()
            .map(|instance| instance.state)
            .max()
            .unwrap_or(State::Empty);
        let state = if host.lost { State::Lost } else { state };
        let tile = HostTile {
            name: host.name.clone(),
            ip: host.ip,
            state,
            instances,
        };
        zones
            .entry(&host.zone)
            .or_default()
            .entry(&host.nodeset)
            .or_default()
            .push(tile);
    }
    let nodeset = |(name, hosts): (&ResourceName, _)| Nodeset {
        name: name.clone(),
        hosts,
    };
    let zone = |(name, nodesets): (&ResourceName, BTreeMap<_, _>)| Zone {
        name: name.clone(),
        nodesets: nodesets.into_iter().map(nodeset).collect(),
    };
    zones.into_iter().map(zone).collect()
}
