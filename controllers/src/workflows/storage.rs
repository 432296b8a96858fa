//! Follows what becomes of users and volumes. Only those that were declared are looked at.

use crate::kinds::{user, volume};
use crate::model::event::Event;
use crate::model::names::ResourceName;
use crate::model::role::{Kind, ResourceId};
use crate::model::time::Timestamp;
use crate::spec::storage::Deletion;
use crate::state::consent::Consent;
use crate::state::ledger::Ledger;
use crate::state::observed::Observed;
use crate::state::observed::catalog::VolumeView;
use crate::state::provided::Provided;

/// The policy that counts when a manifest goes is the last that it had, whether or not the masters answered then.
pub(crate) fn follow_deletion_policies(ledger: &mut Ledger) {
    let Some(revision) = ledger.revision.clone() else {
        return;
    };
    let (declared, Provided { users, volumes }) =
        (&revision.blueprint.storage, &mut ledger.cluster.provided);
    let follow = |kept: &mut Deletion, wanted: Option<Deletion>| {
        *kept = wanted.unwrap_or(*kept);
        wanted.is_some() || *kept == Deletion::Delete
    };
    users.retain(|name, kept| {
        follow(
            &mut kept.deletion,
            declared.users.get(name).map(|it| it.deletion),
        )
    });
    volumes.retain(|name, kept| {
        follow(
            &mut kept.settled.deletion,
            declared.volumes.get(name).map(|it| it.deletion),
        )
    });
}

pub(crate) fn learn(ledger: &mut Ledger, observed: &Observed, now: Timestamp) -> Vec<Event> {
    let Some((revision, catalog)) = ledger.revision.clone().zip(observed.catalog()) else {
        return Vec::new();
    };
    let declared = &revision.blueprint.storage;
    let cluster = &mut ledger.cluster;
    for (name, view) in &catalog.users {
        user::learn(
            &mut cluster.provided,
            name,
            declared.users.get(name),
            view.as_ref(),
        );
    }
    let learn = |(name, view): (&ResourceName, &Option<VolumeView>)| {
        let news = volume::learn(
            &mut cluster.provided,
            name,
            declared.volumes.get(name),
            view.as_ref(),
        )?;
        Some(Event::new(now, ResourceId::volume(name), "VolumeLost", news).warn_if(true))
    };
    let settled = catalog
        .volumes
        .iter()
        .filter(|(name, _)| !observed.is_being_provided(&ResourceId::volume(name)));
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
