//! The Volume controller.

use std::collections::BTreeSet;

use super::placement;
use super::provision::{Provision, Verdict};
use crate::model::action::Action;
use crate::model::block::{Block, Reason};
use crate::model::names::{ResourceName, list};
use crate::model::role::ResourceId;
use crate::safety::consent;
use crate::spec::storage::Volume;
use crate::state::consent::Consent;
use crate::state::observed::catalog::{Catalog, Life, VolumeView};
use crate::state::provided::{KnownVolume, Provided};
use crate::state::world::World;

/// Names a field that a volume cannot change, in which `wanted` differs from what it has.
fn fixed_difference(has: &Volume, wanted: &Volume) -> Option<String> {
    let differs = |field, has: String, wanted: String| {
        (has != wanted).then(|| format!("`{field}` is {has}, not {wanted}"))
    };
    let zones = |zones: &BTreeSet<ResourceName>| {
        zones
            .iter()
            .map(ResourceName::as_str)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let class = |class| if class == 2 { "HDD" } else { "SSD" }.to_owned();
    let other_zones = if wanted.zones.is_empty() {
        None
    } else {
        differs("zones", zones(&has.zones), zones(&wanted.zones))
    };
    differs("owner", has.owner.to_string(), wanted.owner.to_string())
        .or(differs(
            "replicas",
            has.replicas.to_string(),
            wanted.replicas.to_string(),
        ))
        .or(other_zones)
        .or(has
            .storage_class
            .zip(wanted.storage_class)
            .and_then(|(has, wanted)| differs("storageClass", class(has), class(wanted))))
}

pub fn is_same(wanted: &Volume, known: &KnownVolume) -> bool {
    wanted.gibibytes == known.settled.gibibytes
        && fixed_difference(&known.settled, wanted).is_none()
}

/// A volume that exists as it is declared becomes adm's. Gives the news if one has been lost.
pub fn learn(
    provided: &mut Provided,
    name: &ResourceName,
    wanted: Option<&Volume>,
    view: Option<&VolumeView>,
) -> Option<&'static str> {
    let (known, was_lost) = (
        provided.volumes.get(name),
        provided.volumes.get(name).is_some_and(|known| known.lost),
    );
    let is_same = known
        .zip(view)
        .is_some_and(|(known, view)| known.id == view.id);
    let view = view.filter(|view| {
        view.life == Life::Live || view.life == Life::Recoverable && wanted.is_some() && is_same
    });
    match (wanted, view) {
        (None, Some(_)) if is_same => None,
        (None, _) => provided.volumes.remove(name).and(None),
        (Some(_), None) => {
            provided.volumes.get_mut(name)?.lost = true;
            (!was_lost).then_some("it has been deleted, and not by adm")
        }
        (Some(wanted), Some(view)) if is_same => {
            let known = provided.volumes.get_mut(name)?;
            (known.settled.gibibytes, known.lost) = (view.actual.gibibytes, false);
            if wanted.replicas == view.actual.replicas {
                known.settled.replicas = wanted.replicas;
            }
            None
        }
        (Some(wanted), Some(view)) => {
            let was_known = provided.volumes.remove(name).is_some();
            let settled = Volume {
                deletion: wanted.deletion,
                ..view.actual.clone()
            };
            let known = KnownVolume {
                id: view.id,
                settled,
                lost: false,
            };
            if fixed_difference(&view.actual, wanted).is_none() {
                provided.volumes.insert(name.clone(), known);
            }
            (was_known && !was_lost)
                .then_some("it has been deleted, and another was made under its name")
        }
    }
}

pub(crate) fn judge(
    world: &World<'_>,
    name: &ResourceName,
    wanted: Option<&Volume>,
    catalog: &Catalog,
) -> Option<Verdict> {
    let view = catalog.volumes.get(name)?.as_ref();
    let id = ResourceId::volume(name);
    let known = world.ledger.cluster.provided.volumes.get(name);
    let (Some(wanted), Some(view)) = (wanted, view.filter(|view| view.life != Life::Purging))
    else {
        return Some(match wanted {
            Some(wanted) => Verdict::Due(
                Action::Create,
                format!("{id} ScaledOut"),
                create(world, name, wanted, catalog),
            ),
            None => Verdict::Due(
                Action::Delete,
                "it has left the manifests".into(),
                delete(world, name, view?),
            ),
        });
    };
    let (actual, owner) = (&view.actual, view.actual.owner.clone());
    let settled = known
        .filter(|known| known.id == view.id)
        .map_or(actual, |known| &known.settled);
    let change = |what: &str, provision| {
        Some(Verdict::Due(
            Action::Configure,
            format!("{id} Modified: {what}"),
            provision,
        ))
    };
    if let Some(difference) = fixed_difference(settled, wanted) {
        let message = format!("the volume exists, and its {difference}; that cannot be changed");
        let remedy = "declare it as it is (`adm history` has the earlier manifests), or declare a volume of another name";
        change(
            "a fixed field",
            Err(Block::hold(Reason::FixedChangeHeld, message, remedy)),
        )
    } else if view.life == Life::Recoverable {
        change(
            "it was deleted, and is still whole",
            Ok(Provision::Undelete { owner }),
        )
    } else if owner != wanted.owner {
        change(
            &format!("it was given to {owner}"),
            require_owner(world, wanted, catalog).map(|()| Provision::Transfer {
                from: owner,
                to: wanted.owner.clone(),
            }),
        )
    } else if actual.zones != settled.zones {
        change(
            "it was given other zones",
            Ok(Provision::Rezone {
                owner,
                zones: settled.zones.clone(),
            }),
        )
    } else if let (from, to) = (actual.gibibytes, wanted.gibibytes)
        && from != to
    {
        change(
            &format!("capacity, from {from} GiB to {to} GiB"),
            Ok(Provision::Resize { owner, from, to }),
        )
    } else {
        let Volume {
            gibibytes,
            replicas,
            zones,
            ..
        } = actual;
        let lowered =
            format!("its replicas were lowered to {replicas}, and CubeFS cannot raise them again");
        let summary = format!(
            "{gibibytes} GiB of {owner}, with {replicas} replicas in {}",
            list(zones)
        );
        Some(Verdict::Settled(
            summary,
            (*replicas < wanted.replicas).then_some(lowered),
        ))
    }
}

/// Without its owner, the masters make one with keys of their own for a new volume, and leave an old one with none.
fn require_owner(
    world: &World<'_>,
    Volume { owner, .. }: &Volume,
    catalog: &Catalog,
) -> Result<(), Block> {
    match catalog.users.get(owner) {
        Some(Some(_)) => Ok(()),
        _ if world
            .ledger
            .blueprint()
            .is_some_and(|it| it.storage.users.contains_key(owner)) =>
        {
            Err(Block::after(ResourceId::user(owner)))
        }
        _ => Err(Block::hold(
            Reason::AwaitingVolume,
            format!("its owner {owner} has been deleted"),
            format!("declare a `User` named {owner}"),
        )),
    }
}

fn create(
    world: &World<'_>,
    name: &ResourceName,
    wanted: &Volume,
    catalog: &Catalog,
) -> Result<Provision, Block> {
    if world.ledger.cluster.provided.volumes.contains_key(name) {
        consent::require(world.ledger, &Consent::EmptyVolume(name.clone()))?;
    }
    if catalog.volumes.get(name).is_some_and(Option::is_some) {
        return Err(Block::wait(
            Reason::InProgress,
            "the masters are still purging a volume of that name",
        ));
    }
    require_owner(world, wanted, catalog)
        .or_else(|block| if block.is_hold() { Ok(()) } else { Err(block) })?;
    placement::place(world, wanted).map(Provision::CreateVolume)
}

fn delete(world: &World<'_>, name: &ResourceName, view: &VolumeView) -> Result<Provision, Block> {
    consent::require(world.ledger, &Consent::Deletion(ResourceId::volume(name)))?;
    let mut instances = world.ledger.records.values().map(|record| &record.applied);
    match instances.find(|instance| {
        instance
            .mount
            .as_ref()
            .is_some_and(|mount| mount.volume == *name)
    }) {
        Some(client) => Err(Block::after(format!("{} has gone", client.label()))),
        None => Ok(Provision::DeleteVolume {
            owner: view.actual.owner.clone(),
        }),
    }
}
