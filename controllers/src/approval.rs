//! What cannot be undone, and downtime, waits for a person's consent to the exact plan.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::block::{Block, Reason};
use crate::blueprint::Blueprint;
use crate::drain::Drain;
use crate::ledger::Ledger;
use crate::names::{HostPath, InstanceKey, ResourceName};
use crate::role::{Kind, ResourceId, Role};
use crate::upgrade;
use crate::writes::outage;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Consent {
    Removal(InstanceKey),
    DiskRemoval(InstanceKey, HostPath),
    MediaType,
    /// Of a user or a volume.
    Deletion(ResourceId),
    /// A volume that was lost is made anew.
    EmptyVolume(ResourceName),
    /// Volumes refuse writes during this datanode's next stop.
    Downtime(InstanceKey),
}

impl Consent {
    pub(crate) fn instance(&self) -> Option<InstanceKey> {
        match self {
            Self::Removal(key) | Self::DiskRemoval(key, _) => Some(*key),
            Self::MediaType | Self::Deletion(_) | Self::EmptyVolume(_) | Self::Downtime(_) => None,
        }
    }
}

impl Ledger {
    /// The instances and disks that `wanted` lacks, whether or not they hold anything; and what is to be deleted.
    pub(crate) fn removals(&self, wanted: &Blueprint) -> BTreeSet<Consent> {
        let replaced: BTreeSet<_> = wanted.instances.iter().filter_map(|new| new.lineage.replaces).collect();
        let members = self.cluster.formation.iter().flat_map(|formation| formation.members.values());
        let counted = self.records.keys().filter(|key| key.role != Role::Master).chain(members);
        let gone = counted.filter(|key| wanted.instance(**key).is_none() && !replaced.contains(key));
        let mut removals: BTreeSet<_> = gone.copied().map(Consent::Removal).collect();
        for old in self.records_of(Role::DataNode).map(|record| &record.applied) {
            if let Some(new) = wanted.instance(old.key).filter(|new| old.fixed_change_to(new).is_none()) {
                removals.extend(old.disks_beyond(new).map(|disk| Consent::DiskRemoval(old.key, disk.clone())));
            }
        }
        removals.extend(self.deletions(&wanted.storage));
        removals
    }

    /// Whether an instance that holds no data is missed all the same. A file that was lost or cut short looks like this.
    fn is_missed(&self, key: InstanceKey) -> bool {
        let Some((wanted, record)) = self.blueprint().zip(self.records.get(&key)) else { return false };
        let stays =
            wanted.instance(key).is_some() || wanted.instances.iter().any(|new| new.lineage.replaces == Some(key));
        let is_last_gateway = key.role == Role::ObjectNode && wanted.instances.iter().all(|new| new.role() != key.role);
        !stays && (key.role == Role::Client || is_last_gateway || !wanted.declares(&record.applied.resource()))
    }

    /// Any other node or disk without partitions just goes, and so does a gateway or an lcnode.
    fn lacks(&self, consent: &Consent) -> bool {
        let holding = |key| self.records.get(key).map(|record| &record.holding);
        let matters = match consent {
            Consent::Removal(key) if self.cluster.tombstones.contains_key(&key.ip) || self.is_retired(*key) => false,
            Consent::Removal(key) => {
                key.role == Role::Master
                    || holding(key).is_some_and(|places| !places.is_empty())
                    || self.is_missed(*key)
            }
            Consent::DiskRemoval(key, disk) => holding(key).is_some_and(|places| places.contains(disk)),
            Consent::MediaType | Consent::Deletion(_) | Consent::EmptyVolume(_) => true,
            Consent::Downtime(key) => !self.allows_downtime(*key),
        };
        matters && !self.cluster.approved.contains(consent)
    }

    /// All that nobody has agreed to.
    pub fn awaited_consents(&self) -> BTreeSet<Consent> {
        let outages = self.records.iter().filter(|(_, record)| !record.outage.is_empty());
        let downtime = outages.map(|(key, _)| Consent::Downtime(*key)).filter(|consent| self.lacks(consent));
        downtime.chain(self.awaited_by_revision()).collect()
    }

    /// What the revision asks for that cannot be undone, and that nobody has agreed to.
    pub(crate) fn awaited_by_revision(&self) -> BTreeSet<Consent> {
        let Some(wanted) = self.blueprint() else { return BTreeSet::new() };
        let mut asked = self.removals(wanted);
        asked.retain(|consent| self.committed().is_some() || matches!(consent, Consent::Deletion(_)));
        let lost = self
            .cluster
            .provided
            .volumes
            .iter()
            .filter(|(name, known)| known.lost && wanted.storage.volumes.contains_key(name));
        asked.extend(lost.map(|(name, _)| Consent::EmptyVolume(name.clone())));
        asked.extend(upgrade::media_step_is_due(self, wanted).then_some(Consent::MediaType));
        asked.retain(|consent| self.lacks(consent));
        asked
    }

    pub fn require_consent(&self, consent: &Consent) -> Result<(), Block> {
        let Some(revision) = self.revision.as_ref().filter(|_| self.lacks(consent)) else { return Ok(()) };
        let is_service = consent.instance().is_some_and(|key| key.role.is_stateless());
        let effect = if is_service { "takes it away from applications" } else { "cannot be undone" };
        Err(Block::hold(
            Reason::AwaitingApproval,
            format!("adm must {}, which {effect}", self.describe(consent)),
            format!("read `adm plan` and run `adm approve {}`, or put the manifests back", revision.plan_id),
        ))
    }

    pub fn describe(&self, consent: &Consent) -> String {
        let label = |key: &InstanceKey| self.label(*key);
        match consent {
            Consent::Removal(key) if key.role == Role::Master => format!("take {} out of the masters", label(key)),
            Consent::Removal(key) if key.role == Role::Client => format!("unmount and remove {}", label(key)),
            Consent::Removal(key) if key.role.is_stateless() => format!("remove {}", label(key)),
            Consent::Removal(key) => format!("drain and remove {}", label(key)),
            Consent::DiskRemoval(key, disk) => format!("drain and remove the disk {disk} of {}", label(key)),
            Consent::Deletion(id) if id.kind == Kind::Volume => {
                format!("delete the volume {} with all its data", id.name)
            }
            Consent::Deletion(id) => format!("delete the {} {}", id.kind.to_string().to_lowercase(), id.name),
            Consent::EmptyVolume(name) => {
                format!("make an empty volume {name} in place of the one that has been deleted")
            }
            Consent::Downtime(key) => match self.records.get(key).filter(|record| !record.outage.is_empty()) {
                Some(record) => outage::describe(&label(key), &record.outage),
                None => format!("take {} down, even if volumes refuse writes until it is back", label(key)),
            },
            Consent::MediaType => "give all nodes, zones and volumes a media type for CubeFS 3.5".into(),
        }
    }

    /// A new revision voids what was agreed to and has not begun, and `prune.limit` may agree anew.
    pub(crate) fn reset_consents(&mut self) {
        let Some(revision) = self.revision.clone() else { return };
        let (wanted, records) = (&revision.blueprint, &mut self.records);
        records.values_mut().for_each(|record| record.waived = None);
        let mut removals = self.removals(wanted);
        let record_of = |consent: &Consent| self.records.get(&consent.instance()?);
        self.cluster.approved.retain(|consent| {
            let has_begun = |drain: &Drain| match consent {
                Consent::DiskRemoval(_, disk) => drain.disks.contains(disk),
                _ => drain.whole,
            };
            removals.contains(consent)
                && record_of(consent).and_then(|record| record.drain.as_ref()).is_some_and(has_begun)
        });
        removals.retain(|consent| self.lacks(consent));
        if removals.len() <= wanted.policy.prune_limit {
            removals.retain(|consent| record_of(consent).is_some_and(|it| wanted.declares(&it.applied.resource())));
            self.cluster.approved.extend(removals);
        }
    }
}
