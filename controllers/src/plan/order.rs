//! Intent is stored before acting: a step becomes an order only by way of the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Action, Step, Work};
use crate::call::Call;
use crate::drain::{Batch, Drain};
use crate::instance::Instance;
use crate::ledger::{Ledger, Leftover, Record};
use crate::mark::Mark;
use crate::names::{ClusterUuid, Digest, HostPath, InstanceId};
use crate::observed::{Observed, Openness};
use crate::recovery::Memo;
use crate::rescue::backup::Backup;
use crate::role::Role;
use crate::safety::gate::Gate;
use crate::safety::identity::Clearance;
use crate::time::Timestamp;
use crate::world::World;

/// All that a reconciler needs. It makes no choices.
#[derive(Clone, Debug)]
pub struct Order {
    pub work: Work,
    pub instance: Arc<Instance>,
    pub id: InstanceId,
    pub cluster: ClusterUuid,
    /// The lines that all of the instance's marks begin with.
    pub mark_header: String,
    /// What a master's store is filled with before it starts.
    pub seed: Option<Backup>,
    initialised: BTreeSet<HostPath>,
    memo: Memo,
}

/// The files of one instance, in the order in which they are written.
#[derive(Clone, Debug)]
pub struct InstanceFiles {
    /// Directories whose contents, which a removed instance left, are moved aside.
    pub set_aside: BTreeMap<HostPath, InstanceId>,
    pub marks: Vec<MarkFile>,
    /// Directories that need no mark.
    pub directories: Vec<HostPath>,
    pub config: String,
    /// adm has just asked the masters about this node, and starts it next. A guard that cannot ask relies on that.
    pub vouches: bool,
}

#[derive(Clone, Debug)]
pub struct MarkFile {
    pub directory: HostPath,
    pub mark: Mark,
    /// Only a first mark may go where there is none.
    pub first: bool,
}

impl Order {
    /// What may be written while the old server still runs.
    pub fn files_before_stop(&self, clearance: &Clearance) -> InstanceFiles {
        InstanceFiles { vouches: false, ..self.files(&clearance.clone().while_running(&self.initialised)) }
    }
    pub fn files(&self, clearance: &Clearance) -> InstanceFiles {
        let instance = &self.instance;
        let file = |directory: &HostPath, listed: &BTreeSet<HostPath>, first| MarkFile {
            mark: Mark::new(&self.mark_header, directory, instance, self.memo.highest_master_id).listing(listed),
            directory: directory.clone(),
            first,
        };
        let is_new = |path: &HostPath| clearance.initialise.contains(path);
        let places = || instance.places.iter().map(|place| &place.path);
        // The home claims its directory first, and lists a place only after that place has its mark.
        let mut marks: Vec<_> =
            is_new(&instance.home).then(|| file(&instance.home, &self.initialised, true)).into_iter().collect();
        marks.extend(
            places()
                .filter(|path| !clearance.masked.contains(*path))
                .map(|path| file(path, &BTreeSet::new(), is_new(path))),
        );
        marks.push(file(&instance.home, &self.initialised.iter().chain(places()).cloned().collect(), false));
        let unmarked =
            instance.mounts.iter().filter(|mount| **mount != instance.home && places().all(|place| place != *mount));
        for file in marks.iter_mut().filter(|file| file.directory == instance.home) {
            file.mark = file.mark.clone().with_memo(&self.memo);
        }
        let (set_aside, directories) = (clearance.set_aside.clone(), unmarked.cloned().collect());
        let vouches = instance.role().is_node() && matches!(self.work, Work::Launch { .. } | Work::Start { .. });
        InstanceFiles { set_aside, marks, directories, config: instance.config_text(), vouches }
    }
}

impl Ledger {
    /// Records that `step` is about to be taken. The order may be carried out once the ledger is stored.
    pub fn intend(&mut self, step: &Step, observed: &Observed, now: Timestamp) -> Option<Order> {
        let (instance, work) = step.work.clone()?;
        let world = World { ledger: self, observed, now };
        self.activate(step, (step.action == Action::Restart).then(|| Gate::before_stop(&world, step.key)), now);
        self.cluster.turns.apply(&step.charge);
        if self.cluster.formation.is_none() {
            let formation = self.blueprint()?.formation.clone();
            self.cluster.membership.highest_id = formation.members.keys().copied().max().unwrap_or(0);
            self.cluster.formation = Some(formation);
        }
        let is_asked_to_stop = self.stop_asked(step.key).is_some_and(|it| step.purpose == Some(it.purpose()));
        if let [Call::DropReplica { node, partition, .. }] = work.calls() {
            self.cluster.struck_off.insert((*node, *partition));
        }
        if let Work::Steer { nodes, .. } = &work {
            for node in nodes {
                self.records.entry(node.key).and_modify(|record| record.steered = true);
            }
        }
        let cluster = &mut self.cluster;
        let record = self.records.entry(step.key).or_insert_with(|| {
            cluster.instances_made += 1;
            Record::new(Digest::of(&(&cluster.uuid, cluster.instances_made)).short().into(), instance.clone())
        });
        if record.applied.hash != instance.hash && record.has_been_ready() {
            record.fallback.get_or_insert_with(|| record.applied.clone());
        }
        record.applied = instance.clone();
        record.initialised.retain(|path| instance.places.iter().any(|place| place.path.contains(path)));
        record.stopped |= is_asked_to_stop;
        if matches!(step.action, Action::Restart | Action::Drain) {
            record.waived = None;
        }
        for call in work.calls() {
            match call {
                Call::ChangeMembers(change) => {
                    (cluster.membership.pending, cluster.membership.asked) = (Some(*change), now)
                }
                Call::Drain { disk, partitions, .. } => {
                    let drain = record.drain.get_or_insert_default();
                    let is_first = match disk {
                        Some(disk) => drain.disks.insert(disk.clone()),
                        None => !std::mem::replace(&mut drain.whole, true),
                    };
                    drain.total = if is_first { partitions.len() } else { drain.total.max(partitions.len()) };
                    drain.batch = Some(Batch { disk: disk.clone(), partitions: partitions.clone() });
                }
                _ => {}
            }
        }
        let record = record.clone();
        Some(Order {
            work,
            memo: self.memo(&instance),
            seed: self.seed_of(&instance).cloned(),
            instance,
            cluster: self.cluster.uuid.clone(),
            mark_header: self.mark_header(&record),
            id: record.id,
            initialised: record.initialised,
        })
    }

    /// Records that `order` was carried out.
    pub fn complete(&mut self, order: &Order) {
        let (instance, key) = (&order.instance, order.instance.key);
        let leftover = |paths| Leftover { id: order.id.clone(), instance: instance.clone(), paths };
        let Some(record) = self.records.get_mut(&key) else { return };
        match &order.work {
            Work::Retire { .. } => drop(self.records.remove(&key)),
            Work::Remove { .. } => {
                self.records.remove(&key);
                self.cluster.leftovers.push(leftover(instance.marked_roots()));
                self.cluster.approved.retain(|consent| consent.instance() != Some(key));
            }
            Work::Release { disk } => self.cluster.leftovers.push(leftover([disk.clone()].into())),
            Work::Launch { .. } | Work::Start { .. } | Work::WriteFiles { .. } => {
                record.initialised.extend(instance.places.iter().map(|place| place.path.clone()));
            }
            Work::Call { calls, .. } => {
                for call in calls {
                    match (call, &mut record.drain) {
                        (Call::SetMediaType(media), _) => self.cluster.legacy_media = Some(*media),
                        // It may have been dropped, and have registered again as a new node.
                        (Call::ReopenNode(_), Some(drain)) => (drain.whole, record.node_id) = (false, None),
                        (Call::ReopenDisk { disk, .. }, Some(drain)) => drop(drain.disks.remove(disk)),
                        _ => {}
                    }
                }
                record.drain.take_if(|Drain { whole, disks, .. }| !*whole && disks.is_empty());
            }
            Work::Unsteer { .. } => record.steered = false,
            // With nothing left of what it was, it may register as a new node.
            Work::Shelve { .. } => (record.waived, record.node_id) = (None, None),
            Work::Stop { .. } if record.stopped => record.waived = None,
            Work::Restore { .. }
            | Work::Stop { .. }
            | Work::Halt { .. }
            | Work::WriteNotes(_)
            | Work::Close(_)
            | Work::Steer { .. }
            | Work::HandOver { .. } => {}
        }
    }
}

impl Observed {
    /// Notes that `order` is under way.
    pub fn begin(&mut self, step: &Step, order: &Order) {
        self.steps.entry(step.key).or_default().progress = Some(format!("{}: {}", step.action, step.cause));
        if order.work.adds_partitions() {
            self.additions.entry(step.key).or_default().progress = Some(step.cause.clone());
        } else if order.work.calls() == [Call::TakeLead] {
            *self.handovers.entry(step.key).or_default() += 1;
        } else if !order.work.leaves_container() {
            self.handovers.remove(&step.key);
            self.unsettled.insert(step.key);
        }
    }

    /// Notes that `order` has ended.
    pub fn end(&mut self, order: &Order, error: Option<String>, now: Timestamp) {
        if order.work.adds_partitions() {
            // Once the masters add partitions again, those that they refused before are worth another try.
            self.additions.retain(|_, attempts| error.is_some() || attempts.failures == 0);
            self.additions.entry(order.instance.key).or_default().finish(error.clone(), now);
        }
        let (instance, host) = (&order.instance, &order.instance.host.access);
        match (&order.work, order.work.calls().last(), &error) {
            (Work::WriteNotes(notes), _, None) => {
                self.directory_mut(host, &instance.home).into_iter().for_each(|home| home.notes = Some(notes.text()));
            }
            (Work::Close(paths), _, None) => {
                for path in paths {
                    self.directory_mut(host, path).into_iter().for_each(|found| found.openness = Openness::Closed);
                }
            }
            (_, Some(Call::AddReplica { node, partition }), _) if node.role == Role::DataNode => {
                self.locked.remove(partition);
                self.locked.extend(error.as_ref().map(|_| *partition));
            }
            _ => {}
        }
        self.steps.entry(instance.key).or_default().finish(error, now);
    }
}
