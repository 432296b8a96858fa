//! Which images must be pinned, and brought to which hosts.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, Step};
use crate::block::{Block, Reason};
use crate::host::Access;
use crate::image::Pin;
use crate::instance::Instance;
use crate::names::ImageRef;
use crate::observed::{Attempts, HostView};
use crate::world::World;

#[derive(Clone, Debug, PartialEq)]
pub struct Fetch {
    pub host: Access,
    pub image: ImageRef,
    /// Without one, whatever this host gets under the name becomes the pin.
    pub pin: Option<Pin>,
    /// Another host that has the pinned content.
    pub donor: Option<Access>,
}

/// What the host calls the instance's pinned image, once it has it.
pub fn on_host(world: &World<'_>, instance: &Instance, view: &HostView) -> Result<ImageRef, Block> {
    let (image, pin) = (&instance.image, world.ledger.cluster.pins.get(&instance.image));
    if let Some(local) = view.images.get(image).filter(|local| pin.is_some_and(|pin| pin.content == local.content)) {
        return Ok(local.name.clone());
    }
    // An image is pinned on one host on behalf of all.
    let fetches = &world.observed.fetches;
    let attempts: Vec<_> = match pin {
        Some(_) => fetches.get(&(instance.host.access.clone(), image.clone())).into_iter().collect(),
        None => fetches.iter().filter(|((_, fetched), _)| fetched == image).map(|(_, attempts)| attempts).collect(),
    };
    let progress = attempts.iter().find_map(|attempts| attempts.progress.clone());
    // Hosts take turns to pin it, so once one has failed twice, all have failed.
    let failure = attempts.iter().max_by_key(|attempts| attempts.failures).and_then(|worst| {
        let failures = if worst.failures > 1 { attempts.iter().map(|attempts| attempts.failures).sum() } else { 1 };
        Attempts { failures, ..Attempts::clone(worst) }.failure()
    });
    Err(match (failure, progress) {
        (Some(failure), progress) if failure.is_hold() || progress.is_none() => {
            Block { reason: Reason::FetchingImage, ..failure }
        }
        (_, progress) => Block::wait(Reason::FetchingImage, progress.unwrap_or_else(|| format!("fetching {image}"))),
    })
}

pub fn fetches(world: &World<'_>, steps: &[Step]) -> Vec<Fetch> {
    let (ledger, observed) = (world.ledger, world.observed);
    let mut needs: BTreeMap<&ImageRef, BTreeSet<&Access>> = BTreeMap::new();
    for step in
        steps.iter().filter(|step| step.blocked.as_ref().is_some_and(|block| block.reason == Reason::FetchingImage))
    {
        let wanted = ledger.blueprint().and_then(|blueprint| blueprint.instance(step.key));
        let applied = ledger.records.get(&step.key).map(|record| &record.applied);
        let is_change = step.action == Action::Restart && !step.diff.is_empty();
        if let Some(instance) = if is_change { wanted } else { applied.or(wanted) } {
            needs.entry(&instance.image).or_default().insert(&instance.host.access);
        }
    }
    let mut fetches = Vec::new();
    for (image, hosts) in needs {
        let pin = ledger.cluster.pins.get(image);
        let content_on = |access: &Access| observed.view(access)?.images.get(image).map(|local| &local.content);
        let fetch = |host: &Access, donor| Fetch { host: host.clone(), image: image.clone(), pin: pin.cloned(), donor };
        if let Some(pin) = pin {
            let donor = observed.hosts.keys().find(|access| content_on(access) == Some(&pin.content));
            fetches.extend(hosts.iter().map(|host| fetch(host, donor.cloned())));
            continue;
        }
        let attempts = |access: &Access| observed.fetches.get(&(access.clone(), image.clone()));
        let busy = hosts.iter().any(|access| attempts(access).is_some_and(|tried| tried.progress.is_some()));
        // A host that has the image goes first. A failure moves on to the next.
        let cost = |host: &&&Access| (attempts(host).map_or(0, |tried| tried.failures), content_on(host).is_none());
        fetches.extend(hosts.iter().min_by_key(cost).filter(|_| !busy).map(|host| fetch(host, None)));
    }
    fetches
}
