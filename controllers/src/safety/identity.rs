//! Identity before every start. A node that meets masters which do not list its partitions renames
//! them `expired_*`, and later deletes them.
//!
//! The guard script inside each container makes the same checks when Docker starts it unasked.

use std::collections::{BTreeMap, BTreeSet};

use crate::block::{Block, Reason};
use crate::instance::{Instance, PlaceKind};
use crate::ledger::Record;
use crate::mark;
use crate::names::{HostPath, InstanceId, PartitionId, list};
use crate::observed::{Directory, HostView, STORE_FILE};
use crate::rescue::restore;
use crate::role::Role;
use crate::world::{Sighting, World};

/// The guard's exit code when it refuses a start.
pub const GUARD_REFUSED: i64 = 78;
/// So many partitions may go unlisted on any node, or a tenth of them if that is more.
const ROUTINE_CLEANUP: usize = 2;

/// Leave to start, and on which terms.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clearance {
    /// Directories that are new, and get their first mark.
    pub initialise: BTreeSet<HostPath>,
    /// Disks that are lost. The node runs on the rest.
    pub masked: BTreeSet<HostPath>,
    /// New directories that still hold the files of a removed instance, which are moved aside first.
    pub set_aside: BTreeMap<HostPath, InstanceId>,
}

enum Finding {
    Ours,
    New,
    LeftBy(InstanceId),
    Lost(String),
    Taken(String),
}

/// Checks every directory of `instance`. `record` is `None` for one that has never been created.
pub fn check_places(
    world: &World<'_>,
    instance: &Instance,
    record: Option<&Record>,
    view: &HostView,
) -> Result<Clearance, Block> {
    // The record may be ahead of the view, and a place that was just marked would look wiped.
    if world.observed.unsettled.contains(&instance.key) {
        return Err(Block::checking(&instance.host.name));
    }
    let header = record.map(|record| world.ledger.mark_header(record));
    let is_replaced = |record, path: &HostPath| {
        world.ledger.may_adopt(instance, path) && require_new_disk(record, path, view).is_ok()
    };
    let was_initialised =
        |path: &HostPath| record.is_some_and(|record| record.initialised.contains(path) && !is_replaced(record, path));
    let examine = |path: &HostPath| -> Result<Finding, Block> {
        let directory = view.directories.get(path).ok_or_else(|| Block::checking(&instance.host.name))?;
        let fault = |cause: String| if was_initialised(path) { Finding::Lost(cause) } else { Finding::Taken(cause) };
        Ok(match directory {
            Directory { unreadable: true, .. } => fault("cannot be read".into()),
            Directory { mark: Some(mark), .. } if !header.as_ref().is_some_and(|header| mark.is_for(header, path)) => {
                let ours = &world.ledger.cluster.uuid;
                match mark.identity().filter(|(cluster, _)| cluster == ours && mark.is_removed()) {
                    Some((_, id)) if !was_initialised(path) => Finding::LeftBy(id),
                    _ => fault(format!("carries {}", mark.owner(ours))),
                }
            }
            Directory { mark: Some(_), has_store: false, .. } if was_initialised(&path.join(STORE_FILE)) => {
                Finding::Lost("has been emptied".into())
            }
            Directory { mark: Some(_), .. } => Finding::Ours,
            _ if was_initialised(path) => Finding::Lost("has lost its mark: it was wiped, or is not mounted".into()),
            // A home holds nothing that cannot be written again; the places inside it have their own marks.
            _ if *path == instance.home && record.is_some() => Finding::New,
            Directory { occupant: Some(entry), .. } => {
                Finding::Taken(format!("is not adm's and is not empty (it holds `{entry}`)"))
            }
            _ => Finding::New,
        })
    };

    let mut clearance = Clearance::default();
    let places = instance.places.iter().map(|place| (&place.path, Some(place.kind)));
    for (path, kind) in [(&instance.home, None)].into_iter().chain(places) {
        match examine(path)? {
            Finding::Ours => {}
            Finding::New => drop(clearance.initialise.insert(path.clone())),
            Finding::LeftBy(id) => {
                clearance.initialise.insert(path.clone());
                clearance.set_aside.insert(path.clone(), id);
            }
            Finding::Lost(_)
                if kind == Some(PlaceKind::Disk) && clearance.masked.len() + 1 < instance.disks().count() =>
            {
                clearance.masked.insert(path.clone());
            }
            Finding::Lost(cause) => return Err(lost(instance, path, kind, &cause)),
            Finding::Taken(cause) => {
                let host = &instance.host.name;
                let remedy = format!(
                    "use the `--state` that made it, name an empty directory, or move the contents of {path} on {host} away; then run `adm wait`"
                );
                return Err(Block::hold(Reason::NotOurs, format!("{path} on {host} {cause}"), remedy));
            }
        }
    }
    Ok(clearance)
}

/// Passes if `disk` is empty, and does not look like the bare directory under a disk that is not mounted.
pub(crate) fn require_new_disk(record: &Record, disk: &HostPath, view: &HostView) -> Result<(), Block> {
    let (host, directory) =
        (&record.applied.host.name, view.directories.get(disk).ok_or_else(|| Block::checking(disk))?);
    let is_on_root = |path| view.facts.paths.get(path).is_some_and(|storage| view.facts.is_on_root(storage));
    let fault = match directory {
        Directory { unreadable: true, .. } => "cannot be read".into(),
        Directory { mark: Some(_), .. } => "carries a mark".into(),
        Directory { occupant: Some(entry), .. } => format!("is not empty (it holds `{entry}`)"),
        _ if is_on_root(disk) && record.mounted.contains(disk) => {
            "lies on the root file system, unlike the disk that was there".into()
        }
        _ => return Ok(()),
    };
    Err(Block::hold(
        Reason::Degraded,
        format!("{disk} on {host} {fault}"),
        "mount an empty disk there, then run `adm wait`",
    ))
}

fn lost(instance: &Instance, path: &HostPath, kind: Option<PlaceKind>, cause: &str) -> Block {
    let (host, role) = (&instance.host.name, instance.role());
    let (what, danger) = match kind {
        Some(PlaceKind::Store) => ("store", "an empty master would make the nodes expire their partitions"),
        Some(PlaceKind::Disk) => ("disk", "it has no other disk left"),
        _ => ("directory", "it would rejoin without what the cluster expects of it"),
    };
    let message = format!("the {what} {path} on {host} {cause}, so this {role} will not be started: {danger}");
    let restore = if role == Role::Master { ", or `adm restore` if most masters are" } else { "" };
    let remedy = format!(
        "mount {path} with its {} file and run `adm wait`; run `adm replace {host}` if it is gone for good{restore}",
        mark::FILE_NAME
    );
    Block::hold(Reason::DirectoryLost, message, remedy)
}

/// A container that is not this instance's must not be in the way of its name.
pub fn check_name(instance: &Instance, record: Option<&Record>, view: &HostView) -> Result<(), Block> {
    let (name, host) = (&instance.name, &instance.host.name);
    let sibling =
        view.containers.iter().any(|other| other.name == *name && record.is_none_or(|own| own.id != other.instance));
    let whose = match view.strangers.get(name) {
        Some(Some(cluster)) => format!("belongs to another cluster ({cluster})"),
        Some(None) => "was not made by adm".into(),
        None if sibling => "belongs to another instance".into(),
        None => return Ok(()),
    };
    let remedy = format!("use the `--state` that made it, or run `docker rename {name} {name}-old` on {host}");
    Err(Block::hold(Reason::NotOurs, format!("the container {name} on {host} {whose}"), remedy))
}

/// Whether so many partitions are unlisted that the masters cannot be the ones that made them.
pub fn is_mismatch(on_disk: &BTreeSet<PartitionId>, listed: &BTreeSet<PartitionId>) -> bool {
    let unlisted = on_disk.difference(listed).count();
    unlisted > ROUTINE_CLEANUP.max(on_disk.len() / 10)
}

/// The partitions that the node would find at its start.
pub(crate) fn on_disk(sighting: &Sighting<'_>, instance: &Instance, clearance: &Clearance) -> BTreeSet<PartitionId> {
    let is_unused = |path| clearance.masked.contains(path) || clearance.initialise.contains(path);
    let in_use = instance.partition_places().filter(|path| !is_unused(*path));
    let in_use = in_use.filter_map(|path| sighting.view.directories.get(path));
    in_use.flat_map(|directory| directory.partitions.iter().copied()).collect()
}

/// After a restore, every partition that the masters do not list may hold data that is newer than they are.
fn require_restored(world: &World<'_>, node: &Instance, on_disk: &BTreeSet<PartitionId>) -> Result<(), Block> {
    let Some(listed) = world.listed(node.key).filter(|_| world.ledger.cluster.aftermath.unverified.contains(&node.key))
    else {
        return Ok(());
    };
    restore::require_newer_word(world, node)?;
    let partitions = on_disk - listed;
    if partitions.is_empty() {
        return Ok(());
    }
    let message = format!(
        "the restored masters do not list its partitions {}, and starting it would expire them",
        list(&partitions)
    );
    let remedy = format!(
        "restore a newer backup (`adm stop --all`, `adm restore FILE`, `adm start --all`), or have them moved aside with the command that `adm explain {}` shows",
        node.label()
    );
    Err(Block { partitions, ..Block::hold(Reason::UnknownToMasters, message, remedy) })
}

/// A node with data starts only on the fresh word of masters that know it and its partitions.
pub fn check_with_masters(
    world: &World<'_>,
    sighting: &Sighting<'_>,
    instance: &Instance,
    clearance: &Clearance,
) -> Result<(), Block> {
    let on_disk = on_disk(sighting, instance, clearance);
    if on_disk.is_empty() {
        return Ok(());
    }
    world.masters().and(require_restored(world, instance, &on_disk))?;
    let track = world.track(instance.key).ok_or_else(|| Block::checking(instance.label()))?;
    let (address, count) = (instance.key.address(), on_disk.len());
    let message = match &track.probe.standing {
        Err(cause) => return Err(Block::wait(Reason::NoMasters, format!("waiting for the masters: {cause}"))),
        Ok(None) => format!("the masters do not know {address}, and starting it would expire its {count} partitions"),
        Ok(Some(standing)) if sighting.record.node_id.is_some_and(|known| known != standing.id) => {
            format!("the masters know {address} as a new node, and starting it would expire its {count} partitions")
        }
        Ok(Some(standing)) if is_mismatch(&on_disk, &standing.partitions) => {
            let settled = on_disk.iter().copied().filter(|id| !track.may_be_new(*id, world.now)).collect();
            if !is_mismatch(&settled, &standing.partitions) {
                return Err(Block::checking(format!("the new partitions of {}", instance.label())));
            }
            let unlisted = list(on_disk.difference(&standing.partitions));
            format!("the masters do not list partitions {unlisted} of {address}, and starting it would expire them")
        }
        Ok(Some(_)) => return world.require_fresh(instance),
    };
    let places = list(instance.partition_places());
    let remedy = format!(
        "run `adm stop --all`, `adm restore FILE` and `adm start --all` or, if those partitions are no longer needed, move them out of {places} on {}; then run `adm wait`",
        instance.host.name
    );
    Err(Block::hold(Reason::UnknownToMasters, message, remedy))
}
