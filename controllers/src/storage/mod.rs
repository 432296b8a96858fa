//! Users and volumes: what lives in the masters and has no container. Only those that were declared are looked at.

pub mod access;
pub mod smoke;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::approval::Consent;
use crate::block::Block;
use crate::event::Event;
use crate::kinds::{user, volume};
use crate::ledger::Ledger;
use crate::manifest::Reference;
use crate::names::{Fingerprint, ResourceName};
use crate::observed::Observed;
use crate::plan::Action;
use crate::role::{Kind, ResourceId};
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    pub users: BTreeMap<ResourceName, User>,
    pub volumes: BTreeMap<ResourceName, Volume>,
}

/// What adm has seen to exist of them, as it was last settled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provided {
    pub users: BTreeMap<ResourceName, User>,
    pub volumes: BTreeMap<ResourceName, KnownVolume>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// A key that is not given is generated, and kept only by the masters.
    pub access_key: Option<(Fingerprint, Reference)>,
    pub secret_key: Option<(Fingerprint, Reference)>,
    /// Raising it replaces the generated keys.
    pub key_generation: u64,
    pub grants: BTreeMap<ResourceName, Right>,
    pub deletion: Deletion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Right {
    ReadOnly,
    ReadWrite,
}

/// What becomes of it when its manifest goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Deletion {
    #[default]
    Retain,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub owner: ResourceName,
    pub gibibytes: u64,
    pub replicas: usize,
    /// If there are none, they are chosen when it is made.
    pub zones: BTreeSet<ResourceName>,
    /// The `mediaType` of its datanodes.
    pub storage_class: Option<u64>,
    pub deletion: Deletion,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownVolume {
    pub id: u64,
    /// With the zones and the class that it really has.
    pub settled: Volume,
    /// The masters no longer have it, and adm did not delete it.
    pub lost: bool,
}

/// The masters' word on each name that was asked about: `None` if there is no such one.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub users: BTreeMap<ResourceName, Option<UserView>>,
    pub volumes: BTreeMap<ResourceName, Option<VolumeView>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UserView {
    pub access_key: Fingerprint,
    pub secret_key: Fingerprint,
    pub key_generation: u64,
    /// `None` is a right that no manifest can give.
    pub grants: BTreeMap<ResourceName, Option<Right>>,
    pub owns: BTreeSet<ResourceName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VolumeView {
    pub id: u64,
    pub actual: Volume,
    pub life: Life,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Live,
    /// Deleted, and still whole until the masters' delay has passed.
    Recoverable,
    Purging,
}

/// One change that is asked of the masters. A volume's calls name its present owner.
#[derive(Clone, Debug, PartialEq)]
pub enum Provision {
    CreateUser(User),
    SetKeys { user: User, access_key: bool, secret_key: bool },
    Grant { volume: ResourceName, right: Option<Right> },
    DeleteUser,
    CreateVolume(Volume),
    Resize { owner: ResourceName, from: u64, to: u64 },
    Rezone { owner: ResourceName, zones: BTreeSet<ResourceName> },
    Transfer { from: ResourceName, to: ResourceName },
    Undelete { owner: ResourceName },
    DeleteVolume { owner: ResourceName },
}

/// What a kind's controller says of one resource.
pub(crate) enum Verdict {
    /// With what to tell of it, and what is amiss all the same.
    Settled(String, Option<String>),
    Unknown(Block),
    /// With the cause.
    Due(Action, String, Result<Provision, Block>),
}

impl ResourceId {
    pub fn user(name: &ResourceName) -> Self {
        Self { kind: Kind::User, name: name.clone() }
    }

    pub fn volume(name: &ResourceName) -> Self {
        Self { kind: Kind::Volume, name: name.clone() }
    }
}

impl Observed {
    /// Whether the catalog may show a change half made. The masters list a volume long before it has partitions.
    pub(crate) fn is_being_provided(&self, id: &ResourceId) -> bool {
        let looked = self.catalog.as_ref().map(|seen| seen.at);
        self.provisions.get(id).is_some_and(|attempts| attempts.progress.is_some() || looked <= attempts.finished)
    }
}

impl Ledger {
    /// What the masters are asked about: also the owners of volumes, declared or not.
    pub fn catalog_ids(&self) -> BTreeSet<ResourceId> {
        let volumes = self.blueprint().into_iter().flat_map(|wanted| wanted.storage.volumes.values());
        volumes.map(|volume| ResourceId::user(&volume.owner)).chain(self.storage_ids()).collect()
    }

    /// All that is declared, or is to be deleted.
    pub fn storage_ids(&self) -> BTreeSet<ResourceId> {
        let (provided, declared) = (&self.cluster.provided, self.blueprint().map(|wanted| &wanted.storage));
        let users = declared.into_iter().flat_map(|it| it.users.keys()).chain(provided.users.keys());
        let volumes = declared.into_iter().flat_map(|it| it.volumes.keys()).chain(provided.volumes.keys());
        users.map(ResourceId::user).chain(volumes.map(ResourceId::volume)).collect()
    }

    /// The user whose keys `adm credentials` may show: one that is declared, or owns a volume that is.
    pub fn has_declared_user(&self, name: &ResourceName) -> bool {
        self.blueprint().is_some_and(|wanted| {
            wanted.storage.users.contains_key(name) || wanted.storage.volumes.values().any(|it| it.owner == *name)
        })
    }

    pub(crate) fn deletions(&self, declared: &Declared) -> Vec<Consent> {
        let Provided { users, volumes } = &self.cluster.provided;
        let users =
            users.iter().filter(|(name, it)| it.deletion == Deletion::Delete && !declared.users.contains_key(name));
        let volumes = volumes
            .iter()
            .filter(|(name, it)| it.settled.deletion == Deletion::Delete && !declared.volumes.contains_key(name));
        let ids =
            users.map(|(name, _)| ResourceId::user(name)).chain(volumes.map(|(name, _)| ResourceId::volume(name)));
        ids.map(Consent::Deletion).collect()
    }

    /// The policy that counts when a manifest goes is the last that it had, whether or not the masters answered then.
    pub(crate) fn follow_deletion_policies(&mut self) {
        let Some(revision) = self.revision.clone() else { return };
        let (declared, Provided { users, volumes }) = (&revision.blueprint.storage, &mut self.cluster.provided);
        let follow = |kept: &mut Deletion, wanted: Option<Deletion>| {
            *kept = wanted.unwrap_or(*kept);
            wanted.is_some() || *kept == Deletion::Delete
        };
        users.retain(|name, kept| follow(&mut kept.deletion, declared.users.get(name).map(|it| it.deletion)));
        volumes
            .retain(|name, kept| follow(&mut kept.settled.deletion, declared.volumes.get(name).map(|it| it.deletion)));
    }

    pub(crate) fn learn_storage(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        let Some((revision, catalog)) = self.revision.clone().zip(observed.catalog()) else { return Vec::new() };
        let (declared, cluster) = (&revision.blueprint.storage, &mut self.cluster);
        for (name, view) in &catalog.users {
            user::learn(&mut cluster.provided, name, declared.users.get(name), view.as_ref());
        }
        let learn = |(name, view): (&ResourceName, &Option<VolumeView>)| {
            let news = volume::learn(&mut cluster.provided, name, declared.volumes.get(name), view.as_ref())?;
            Some(Event::new(now, ResourceId::volume(name), "VolumeLost", news).warn_if(true))
        };
        let settled = catalog.volumes.iter().filter(|(name, _)| !observed.is_being_provided(&ResourceId::volume(name)));
        let events = settled.filter_map(learn).collect();
        // A consent serves once.
        let Provided { users, volumes } = &cluster.provided;
        cluster.approved.retain(|consent| match consent {
            Consent::Deletion(id) if id.kind == Kind::User => users.contains_key(&id.name),
            Consent::Deletion(id) => volumes.contains_key(&id.name),
            Consent::EmptyVolume(name) => volumes.get(name).is_some_and(|known| known.lost),
            _ => true,
        });
        events
    }
}
