//! Lost state is not a lost cluster: before adm creates anything on a host, it searches there for marks.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::block::{Block, Reason};
use crate::blueprint::Formation;
use crate::event::Event;
use crate::host::Host;
use crate::image::Pin;
use crate::instance::Instance;
use crate::lease::{self, Grip};
use crate::ledger::{Cluster, Ledger, Leftover, Phase, Record};
use crate::membership::{MemberChange, Membership};
use crate::names::{ClusterUuid, HostPath, InstanceId, InstanceKey, MasterId};
use crate::notes::Notes;
use crate::observed::{Directory, Observed};
use crate::role::Role;
use crate::time::Timestamp;
use crate::world::World;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    /// Each host and cluster directory that has been searched.
    searched: BTreeSet<(Ipv4Addr, HostPath)>,
    /// Instances that were wanted and not found when the cluster was recovered. They may be lost, not new.
    pub(crate) unaccounted: BTreeSet<InstanceKey>,
    /// Hosts that had not answered, or had no instance in the manifests, when the cluster was recovered.
    #[serde(default)]
    hosts_to_search: BTreeSet<Ipv4Addr>,
    /// The marks may be one change of masters behind, until raft's own list has been seen.
    #[serde(default)]
    pub(crate) doubts_members: bool,
    /// The highest that any mark has named.
    pub highest_master_id: MasterId,
}

/// What a home's mark says of its instance and cluster. Its form is stored data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memo {
    /// Without its config, which lies beside the mark.
    instance: Instance,
    pin: Option<Pin>,
    formation: Option<Formation>,
    membership: Membership,
    pub highest_master_id: MasterId,
    legacy_media: Option<u64>,
}

struct Find {
    cluster: ClusterUuid,
    id: InstanceId,
    memo: Memo,
    notes: Notes,
    is_removed: bool,
}

fn place_of(instance: &Instance) -> (Ipv4Addr, HostPath) {
    (instance.key.ip, instance.home.parent())
}

fn read_home(path: &HostPath, home: &Directory, host: &Host) -> Option<Find> {
    let mark = home.mark.as_ref()?;
    let ((cluster, id), mut memo) = (mark.identity()?, mark.memo()?);
    let instance = &mut memo.instance;
    // An edited config file must not pass for what the instance was told.
    for text in [&home.started_with, &home.config].into_iter().flatten() {
        instance.config = serde_json::from_str(text).unwrap_or_default();
        if instance.compute_hash() == instance.hash {
            break;
        }
    }
    (instance.host.name, instance.host.access) = (host.name.clone(), host.access.clone());
    let is_here = instance.home == *path && instance.key.ip == host.ip;
    is_here.then(|| Find { cluster, id, memo, notes: Notes::in_home(home), is_removed: mark.is_removed() })
}

impl Ledger {
    pub(crate) fn memo(&self, instance: &Instance) -> Memo {
        Memo {
            instance: Instance { config: BTreeMap::new(), ..instance.clone() },
            pin: self.cluster.pins.get(&instance.image).cloned(),
            formation: self.cluster.formation.clone(),
            membership: Membership { pending: None, ..self.cluster.membership.clone() },
            highest_master_id: self.highest_master_id(),
            legacy_media: self.cluster.legacy_media,
        }
    }

    pub(crate) fn is_unsearched(&self, instance: &Instance) -> bool {
        !self.cluster.recovery.searched.contains(&place_of(instance))
    }

    /// Where an instance may still lie that has left the manifests: each host, with the cluster's directory.
    pub(crate) fn further_searches(&self) -> impl Iterator<Item = (&Host, HostPath)> {
        self.cluster.recovery.hosts_to_search.iter().filter_map(|ip| {
            let (wanted, formation) = (self.blueprint()?, self.cluster.formation.as_ref()?);
            Some((wanted.hosts.get(ip)?, wanted.data_root.join(formation.name.as_str())))
        })
    }

    /// Takes in what searches have found. If the cluster's UUID changes, all that was seen must be discarded.
    pub fn recover(&mut self, observed: &Observed, now: Timestamp) -> Option<Event> {
        let (world, revision) = (World { ledger: self, observed, now }, self.revision.clone()?);
        // While another operator may be at work, what the marks say may not last.
        if !matches!(lease::grip(&world), Grip::Firm | Grip::Unopposed(_)) {
            return None;
        }
        let is_new = self.cluster.instances_made == 0;
        let wanted = revision.blueprint.instances.iter();
        let unsearched = wanted.filter(|instance| self.is_unsearched(instance));
        let places = unsearched.map(|instance| (&instance.host, instance.home.parent())).chain(self.further_searches());
        let places: BTreeMap<_, _> = places.map(|(host, root)| ((host.ip, root), host)).collect();
        let (mut searched, mut finds) = (Vec::new(), Vec::new());
        for ((ip, root), host) in places {
            match observed.hosts.get(&host.access).map(|seen| seen.value.as_ref()) {
                Some(Ok(view)) if view.directories.contains_key(&root) && world.is_surveyed(host) => {
                    let homes = view.directories.iter().filter(|(path, _)| path.parent() == root);
                    finds.extend(homes.filter_map(|(path, home)| read_home(path, home, host)));
                    searched.push((ip, root));
                }
                Some(Err(_)) => {}
                // An empty host that answers first must not pass for an empty cluster.
                _ if is_new => return None,
                _ => {}
            }
        }
        let accounted = self.accounted(&world);
        self.cluster.recovery.unaccounted.retain(|key| !accounted.contains(key));
        self.cluster.recovery.searched.extend(searched.iter().cloned());
        let mut of_cluster = None;
        if is_new {
            self.adopt_cluster(&finds, now)?;
            self.cluster.recovery.hosts_to_search = revision.blueprint.hosts.keys().copied().collect();
            of_cluster = self.masters_notes(&finds);
        }
        self.cluster.recovery.hosts_to_search.retain(|host| searched.iter().all(|(ip, _)| ip != host));
        let found = self.adopt_instances(finds, now);
        of_cluster.iter().for_each(|notes| self.recall_cluster(notes, now));
        if found == 0 {
            return None;
        }
        self.resolve_from_records();
        if is_new {
            let wanted = self.blueprint()?.instances.iter().map(|instance| instance.key);
            let missing = wanted.filter(|key| !key.role.is_stateless() && !self.records.contains_key(key));
            self.cluster.recovery.unaccounted = missing.collect();
        }
        Some(Event::new(now, "cluster", "Recovered", format!("{found} instances were recovered from their marks")))
    }

    /// Becomes the cluster that most marks belong to, as its newest mark describes it.
    fn adopt_cluster(&mut self, finds: &[Find], now: Timestamp) -> Option<()> {
        let mut by_cluster: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for find in finds.iter().filter(|find| !find.is_removed) {
            by_cluster.entry(&find.cluster).or_default().push(&find.memo);
        }
        let (uuid, memos) = by_cluster.into_iter().max_by_key(|(_, memos)| memos.len())?;
        let newest = memos.iter().max_by_key(|memo| memo.membership.changes)?;
        let cluster = &mut self.cluster;
        (cluster.uuid, cluster.formation) = (uuid.clone(), newest.formation.clone());
        cluster.membership = newest.membership.clone();
        cluster.legacy_media = memos.iter().find_map(|memo| memo.legacy_media);
        // Nobody can vouch any more that it never held data, or say how many ids were given.
        (cluster.phase, cluster.instances_made) = (Phase::Live, now.0);
        cluster.recovery.doubts_members = true;
        Some(())
    }

    /// The last that were written, if most masters have been found. One alone may have missed an `adm host forget`.
    fn masters_notes(&self, finds: &[Find]) -> Option<Notes> {
        let is_member =
            |find: &&Find| find.cluster == self.cluster.uuid && !find.is_removed && self.is_member(&find.memo.instance);
        let found: Vec<_> = finds.iter().filter(is_member).map(|find| &find.notes).collect();
        let last = *found.iter().max_by_key(|notes| notes.written)?;
        let members = self.cluster.formation.as_ref()?.members.values();
        let expected = members.filter(|key| last.lost_hosts.iter().all(|lost| lost.host.ip != key.ip)).count();
        (2 * found.len() > expected).then(|| last.clone())
    }

    /// Takes up a change of masters that raft has made and no mark tells of.
    pub(crate) fn confirm_members(&mut self, observed: &Observed, now: Timestamp) {
        let world = World { ledger: self, observed, now };
        let (Cluster { recovery, membership, .. }, masters) = (&self.cluster, world.fresh_masters());
        let is_due = recovery.doubts_members && membership.pending.is_none();
        let Some((voters, formation)) = masters.ok().map(|it| &it.voters).zip(self.committed().filter(|_| is_due))
        else {
            return;
        };
        let left = formation.members.iter().find(|(id, _)| !voters.contains(id));
        let joined = voters.iter().find(|id| !formation.members.contains_key(id));
        let joiner = self.records_of(Role::Master).find(|record| record.applied.master_id.as_ref() == joined);
        let change = match (left, joined.zip(joiner)) {
            (_, Some((id, record))) => Some(MemberChange { joins: true, id: *id, key: record.applied.key }),
            (Some((id, key)), None) => Some(MemberChange { joins: false, id: *id, key: *key }),
            (None, None) => None,
        };
        let may_be_found = joined.is_some()
            && self.further_searches().any(|(host, _)| !self.cluster.tombstones.contains_key(&host.ip));
        self.cluster.recovery.doubts_members = change.is_some() || may_be_found;
        (self.cluster.membership.pending, self.cluster.membership.asked) = (change, now);
    }

    fn adopt_instances(&mut self, mut finds: Vec<Find>, now: Timestamp) -> usize {
        let before = self.records.len();
        finds.retain(|find| find.cluster == self.cluster.uuid);
        for Find { id, memo, notes, is_removed, .. } in finds {
            let (cluster, instance) = (&mut self.cluster, Arc::new(memo.instance));
            cluster.recovery.highest_master_id = cluster.recovery.highest_master_id.max(memo.highest_master_id);
            if is_removed {
                cluster.leftovers.push(Leftover { id, paths: instance.marked_roots(), instance });
                continue;
            }
            cluster.pins.extend(memo.pin.map(|pin| (instance.image.clone(), pin)));
            let instance = match &cluster.formation {
                Some(formation) if instance.role() == Role::Master => instance.with_masters(formation),
                _ => instance,
            };
            let key = instance.key;
            if let Entry::Vacant(place) = self.records.entry(key) {
                place.insert(Record::recovered(id, instance));
                self.recall_instance(key, &notes, now);
            }
        }
        self.records.len() - before
    }

    /// Those of the unaccounted that have been found, are no longer wanted, or are new to the cluster.
    fn accounted(&self, world: &World<'_>) -> BTreeSet<InstanceKey> {
        let is_new = |wanted: &Instance| match wanted.role() {
            Role::Master => !self.is_member(wanted),
            _ => world
                .fresh_masters()
                .is_ok_and(|masters| masters.zones.values().all(|zone| zone.nodeset_of(wanted.key).is_none())),
        };
        let unaccounted = self.cluster.recovery.unaccounted.iter().copied();
        unaccounted
            .filter(|key| self.records.contains_key(key) || self.wanted(*key).is_none_or(|new| is_new(new)))
            .collect()
    }
}

/// Passes once it is known that `wanted` does not exist on its host, and never did.
pub fn require_new(world: &World<'_>, wanted: &Instance) -> Result<(), Block> {
    if world.ledger.is_unsearched(wanted) {
        return Err(Block::checking("the hosts for an earlier cluster"));
    }
    if !world.ledger.cluster.recovery.unaccounted.contains(&wanted.key) {
        return Ok(());
    }
    let masters = world.fresh_masters()?;
    if wanted.role().is_node() && masters.zones.values().all(|zone| zone.nodeset_of(wanted.key).is_none()) {
        return Err(Block::checking("the masters"));
    }
    Err(Block::hold(
        Reason::DirectoryLost,
        format!("the cluster knows {}, but {} on {} has no mark", wanted.key, wanted.home, wanted.host.name),
        format!(
            "mount it and recover again with an empty `--state`, or run `adm replace {}` if it is gone",
            wanted.host.name
        ),
    ))
}
