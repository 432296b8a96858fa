//! Intent is stored before acting: a step becomes an order only by way of the ledger.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Action, Step, Work};
use crate::instance::Instance;
use crate::ledger::{Ledger, Record};
use crate::mark::Mark;
use crate::names::{ClusterUuid, Digest, HostPath, InstanceId, MasterId};
use crate::observed::Observed;
use crate::operation::StepState;
use crate::safety::gate::Baseline;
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
    initialised: BTreeSet<HostPath>,
    highest_master_id: MasterId,
}

/// The files of one instance, in the order in which they are written.
#[derive(Clone, Debug)]
pub struct InstanceFiles {
    pub marks: Vec<MarkFile>,
    /// Directories that need no mark.
    pub directories: Vec<HostPath>,
    pub config: String,
}

#[derive(Clone, Debug)]
pub struct MarkFile {
    pub directory: HostPath,
    pub mark: Mark,
    /// Only a first mark may go where there is none.
    pub first: bool,
}

impl Order {
    pub fn files(&self, clearance: &Clearance) -> InstanceFiles {
        let instance = &self.instance;
        let file = |directory: &HostPath, listed: &BTreeSet<HostPath>, first| MarkFile {
            mark: Mark::new(&self.mark_header, directory, instance, self.highest_master_id).listing(listed),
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
        InstanceFiles { marks, directories: unmarked.cloned().collect(), config: instance.config_text() }
    }
}

impl Ledger {
    /// Records that `step` is about to be taken. The order may be carried out once the ledger is stored.
    pub fn intend(&mut self, step: &Step, observed: &Observed, now: Timestamp) -> Option<Order> {
        let (instance, work) = step.work.clone()?;
        if step.action == Action::Restart {
            let before = Baseline::take(&World { ledger: self, observed, now }, &instance);
            self.activate(step.as_operation_step(StepState::Active { started: now, before }), now);
        }
        if self.cluster.formation.is_none() {
            self.cluster.formation = Some(self.blueprint()?.formation.clone());
        }
        let cluster = &mut self.cluster;
        let record = self.records.entry(step.key).or_insert_with(|| {
            cluster.instances_made += 1;
            Record {
                id: Digest::of(&(&cluster.uuid, cluster.instances_made)).short().into(),
                applied: instance.clone(),
                initialised: BTreeSet::new(),
                node_id: None,
                ready_as: None,
                heard_run: None,
                caught_up_run: None,
            }
        });
        record.applied = instance.clone();
        let record = record.clone();
        let members = self.cluster.formation.iter().flat_map(|formation| formation.members.keys());
        Some(Order {
            work,
            instance,
            cluster: self.cluster.uuid.clone(),
            mark_header: self.mark_header(&record),
            highest_master_id: members.copied().max().unwrap_or(0),
            id: record.id,
            initialised: record.initialised,
        })
    }

    /// Records that `order` was carried out.
    pub fn complete(&mut self, order: &Order) {
        let key = order.instance.key;
        match &order.work {
            Work::Retire { .. } => drop(self.records.remove(&key)),
            Work::Launch { .. } | Work::Start { .. } | Work::WriteFiles { .. } => {
                if let Some(record) = self.records.get_mut(&key) {
                    record.initialised.extend(order.instance.places.iter().map(|place| place.path.clone()));
                }
            }
            Work::Restore { .. } | Work::Halt { .. } => {}
        }
    }
}
