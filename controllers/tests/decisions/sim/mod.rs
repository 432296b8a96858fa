//! A fake world, driven by hand. A test changes the manifests or the world, and lets adm take turns.
//!
//! Instances are named `HOST/ROLE`, so a host runs at most one of each role.

mod acts;
mod looks;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use adm_controllers::admission::Admission;
use adm_controllers::block::Reason;
use adm_controllers::instance::Instance;
use adm_controllers::ledger::{Ledger, Phase};
use adm_controllers::names::{HostPath, InstanceKey, PartitionId};
use adm_controllers::observed::{Container, Directory, Observed};
use adm_controllers::plan::Plan;
use adm_controllers::role::Role;
use adm_controllers::status::{InstanceStatus, Status};
use adm_controllers::time::Timestamp;
use adm_controllers::world::World;

use crate::folder::Folder;

/// Turns without an order after which adm is taken to have nothing more to do. Evidence goes stale in fewer.
const QUIET: usize = 7;
pub const NOTHING: [&str; 0] = [];

pub struct Sim {
    pub ledger: Ledger,
    pub plan: Plan,
    pub status: Status,
    pub masters: Masters,
    /// A server that is started with this `logLevel` keeps exiting.
    pub fatal_level: Option<&'static str>,
    folder: Folder,
    observed: Observed,
    now: Timestamp,
    machines: BTreeMap<Ipv4Addr, Machine>,
    servers: BTreeMap<InstanceKey, Server>,
}

#[derive(Default)]
pub struct Masters {
    /// The host of the leader.
    pub leader: &'static str,
    pub has_volumes: bool,
    pub unwell: BTreeSet<PartitionId>,
}

#[derive(Default)]
pub struct Machine {
    pub link: Link,
    pub containers: BTreeMap<Role, Container>,
    /// The names of containers that adm did not make.
    pub strangers: Vec<&'static str>,
    directories: BTreeMap<HostPath, Directory>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Up,
    Down,
    /// Looks neither succeed nor fail, so the last ones grow old.
    Hanging,
}

/// Where the operator is killed, once it has stored its intent.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    BeforeActing,
    BeforeRecording,
}

/// What CubeFS has to say of one server.
#[derive(Default)]
pub struct Server {
    /// The partitions that the masters expect on it; `None` if they do not know it.
    pub listed: Option<BTreeSet<PartitionId>>,
    pub replicas: usize,
    pub lagging: bool,
}

impl Sim {
    /// Empty hosts, and an operator that has just read `folder`.
    pub fn new(folder: Folder) -> Self {
        let mut sim = Self {
            ledger: Ledger::new("ours".into()),
            plan: Plan::default(),
            status: Status::default(),
            masters: Masters { leader: "h1", ..Masters::default() },
            fatal_level: None,
            folder,
            observed: Observed::default(),
            now: Timestamp(0),
            machines: BTreeMap::new(),
            servers: BTreeMap::new(),
        };
        sim.revise(|folder| folder);
        sim
    }

    /// A Ready cluster without a volume.
    pub fn formed(folder: Folder) -> Self {
        let mut sim = Self::new(folder);
        sim.settle();
        assert!(sim.status.ready && sim.status.bootstrapping, "{:?}", sim.status.summary());
        sim
    }

    /// [`Folder::small`], Ready, with a volume.
    pub fn live() -> Self {
        Self::formed(Folder::small()).with_volume()
    }

    pub fn with_volume(mut self) -> Self {
        self.create_volume();
        assert_eq!(self.settle(), NOTHING);
        assert_eq!(self.ledger.cluster.phase, Phase::Live);
        self
    }

    /// Puts partitions 1 to 6 on every node, spread over its disks.
    pub fn create_volume(&mut self) {
        self.masters.has_volumes = true;
        let nodes: Vec<_> = self.recorded().filter(|instance| instance.role().is_node()).collect();
        for node in nodes {
            let places = node.places.iter().filter(|place| place.kind.holds_partitions());
            for (id, place) in (1..=6).zip(places.cycle()) {
                self.machine(node.key.ip).directory(place.path.as_str()).add_entry(&format!("partition_{id}"));
            }
            self.servers.insert(node.key, Server { listed: Some((1..=6).collect()), replicas: 3, lagging: false });
        }
    }

    #[track_caller]
    pub fn revise(&mut self, change: impl FnOnce(Folder) -> Folder) {
        self.folder = change(self.folder.clone());
        self.observed.source_faults = match self.ledger.admit(self.folder.0.clone(), self.now) {
            Admission::Refused(faults) => faults,
            Admission::Accepted | Admission::Unchanged => Vec::new(),
        };
        self.observed.demanded = self.now;
    }

    pub fn edit(&mut self, old: &str, new: &str) {
        self.revise(|folder| folder.edit(old, new));
    }

    /// Only the ledger survives.
    pub fn restart_operator(&mut self) {
        self.observed = Observed::default();
    }

    /// Looks, decides and acts once, as the engine does. Gives the orders, as in `restart h1/master`.
    pub fn turn(&mut self) -> Vec<String> {
        self.decide();
        self.act(None)
    }

    pub fn turn_and_die(&mut self, cut: Cut) {
        self.decide();
        self.act(Some(cut));
        self.restart_operator();
    }

    fn decide(&mut self) {
        self.now.0 += 1000;
        self.look();
        let (ledger, observed, now) = (&mut self.ledger, &self.observed, self.now);
        ledger.learn(observed, now);
        ledger.advance_reform(observed, now);
        self.plan = Plan::make(&World { ledger, observed, now });
        ledger.follow_plan(&self.plan, now);
        self.status = Status::of(&World { ledger, observed, now }, &self.plan);
    }

    /// Takes turns until adm is quiet. Gives one line for each turn with orders.
    pub fn settle(&mut self) -> Vec<String> {
        let (mut lines, mut quiet) = (Vec::new(), 0);
        while quiet < QUIET {
            let orders = self.turn();
            quiet = if orders.is_empty() { quiet + 1 } else { 0 };
            lines.extend((!orders.is_empty()).then(|| orders.join(", ")));
            assert!(lines.len() < 50, "adm never comes to rest: {lines:?}");
        }
        lines
    }

    /// Takes turns up to the first with orders.
    pub fn next_orders(&mut self) -> Vec<String> {
        (0..QUIET).map(|_| self.turn()).find(|orders| !orders.is_empty()).unwrap_or_default()
    }

    pub fn host(&mut self, name: &str) -> &mut Machine {
        let host = self.ledger.blueprint().unwrap().hosts.values().find(|host| host.name.as_str() == name);
        self.machine(host.expect(name).ip)
    }

    pub fn container(&mut self, who: &str) -> &mut Container {
        let key = self.instance(who).key;
        self.machine(key.ip).containers.get_mut(&key.role).expect(who)
    }

    pub fn server(&mut self, who: &str) -> &mut Server {
        let key = self.instance(who).key;
        self.servers.get_mut(&key).expect(who)
    }

    #[track_caller]
    pub fn instance(&self, who: &str) -> &InstanceStatus {
        self.status.instances.iter().find(|status| format!("{}/{}", status.host, status.role) == who).expect(who)
    }

    /// The instance is blocked by something that may pass by itself.
    #[track_caller]
    pub fn assert_waits(&self, who: &str, reason: Reason) {
        let block = self.instance(who).block.as_ref().expect("it is not blocked");
        assert_eq!((block.reason, block.is_hold()), (reason, false), "{block}");
        assert!(!self.status.ready);
    }

    /// The instance is held, the cluster is Stalled, and a person is told the way out.
    #[track_caller]
    pub fn assert_held(&self, who: &str, reason: Reason) {
        let block = self.instance(who).block.as_ref().expect("it is not blocked");
        assert_eq!(block.reason, reason, "{block}");
        assert!(block.remedy.as_ref().is_some_and(|remedy| remedy.contains('`')), "no command or field in: {block}");
        assert!(self.status.stalled && !self.status.ready);
    }

    #[track_caller]
    pub fn assert_ready(&self) {
        assert!(self.status.ready && !self.status.stalled && self.plan.steps.is_empty(), "{:?}", self.status.summary());
    }

    fn machine(&mut self, ip: Ipv4Addr) -> &mut Machine {
        self.machines.entry(ip).or_default()
    }

    fn recorded(&self) -> impl Iterator<Item = Arc<Instance>> {
        self.ledger.records.values().map(|record| record.applied.clone())
    }
}

impl Machine {
    pub fn directory(&mut self, path: &str) -> &mut Directory {
        self.directories.entry(path.into()).or_default()
    }

    /// Empties `path` and all below it, as unmounting does too.
    pub fn wipe(&mut self, path: &str) {
        self.directories.retain(|inner, _| !HostPath::from(path).contains(inner));
    }
}
