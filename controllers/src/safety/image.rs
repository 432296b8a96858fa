//! A container starts only from the image that was pinned.

use crate::model::block::{Block, Reason};
use crate::model::instance::Instance;
use crate::model::names::ImageRef;
use crate::state::observed::{Attempts, HostView};
use crate::state::world::World;

/// What the host calls the instance's pinned image, once it has it.
pub fn on_host(world: &World<'_>, instance: &Instance, view: &HostView) -> Result<ImageRef, Block> {
    let image = &instance.image;
    let pin = world.ledger.cluster.pins.get(&instance.image);
    if let Some(local) = view
        .images
        .get(image)
        .filter(|local| pin.is_some_and(|pin| pin.content == local.content))
    {
        return Ok(local.name.clone());
    }
    // An image is pinned on one host on behalf of all.
    let fetches = &world.observed.fetches;
    let attempts: Vec<_> = match pin {
        Some(_) => fetches
            .get(&(instance.host.access.clone(), image.clone()))
            .into_iter()
            .collect(),
        None => fetches
            .iter()
            .filter(|((_, fetched), _)| fetched == image)
            .map(|(_, attempts)| attempts)
            .collect(),
    };
    let progress = attempts
        .iter()
        .find_map(|attempts| attempts.progress.clone());
    // Hosts take turns to pin it, so once one has failed twice, all have failed.
    let failure = attempts
        .iter()
        .max_by_key(|attempts| attempts.failures)
        .and_then(|worst| {
            let failures = if worst.failures > 1 {
                attempts.iter().map(|attempts| attempts.failures).sum()
            } else {
                1
            };
            Attempts {
                failures,
                ..Attempts::clone(worst)
            }
            .failure()
        });
    Err(match (failure, progress) {
        (Some(failure), progress) if failure.is_hold() || progress.is_none() => Block {
            reason: Reason::FetchingImage,
            ..failure
        },
        (_, progress) => Block::wait(
            Reason::FetchingImage,
            progress.unwrap_or_else(|| format!("fetching {image}")),
        ),
    })
}
