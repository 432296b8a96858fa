//! A directory on which a file system is still to be mounted looks like any other empty one.

use super::Subject;
use crate::model::diagnostic::Level;
use crate::model::instance::Instance;
use crate::model::names::HostPath;
use crate::spec::check::Check;
use crate::state::observed::Facts;
use crate::state::world::World;

/// How a host's own system is divided says nothing of the others.
const SYSTEM: [&str; 8] = [
    "/home", "/opt", "/srv", "/tmp", "/usr", "/var", "/var/lib", "/var/tmp",
];

/// Comparing each instance of a large group with every other would take minutes.
const MOST_FELLOWS: usize = 50;

/// The directories that `wanted` would use for the first time.
fn new_places(world: &World<'_>, wanted: &Instance) -> Vec<HostPath> {
    let old = world.ledger.records.get(&wanted.key);
    let is_new =
        |path: &&HostPath| old.is_none_or(|old| !old.applied.marked_roots().contains(*path));
    wanted
        .marked_roots()
        .iter()
        .filter(is_new)
        .cloned()
        .collect()
}

/// Instances of its group on other hosts.
fn fellows<'a>(
    world: &World<'a>,
    wanted: &'a Instance,
) -> impl Iterator<Item = &'a Instance> + use<'a> {
    let all = world
        .ledger
        .blueprint()
        .into_iter()
        .flat_map(|blueprint| blueprint.of_role(wanted.role()))
        .map(|it| &**it);
    all.filter(|other| other.group == wanted.group && other.key.ip != wanted.key.ip)
        .take(MOST_FELLOWS)
}

/// Whether a host that it would be compared with has not been looked at yet.
pub fn awaits_fellows(world: &World<'_>, wanted: &Instance) -> bool {
    !new_places(world, wanted).is_empty()
        && fellows(world, wanted)
            .any(|fellow| !world.observed.hosts.contains_key(&fellow.host.access))
}

impl Subject<'_> {
    pub(super) fn check_mounts(&mut self, wanted: &Instance) {
        for path in new_places(&self.world, wanted) {
            let declared = self
                .facts
                .missing_mount(&path)
                .map(|point| (point.clone(), "fstab or a mount unit names it".into()));
            if let Some((point, sign)) = declared.or_else(|| self.mounted_elsewhere(wanted, &path))
            {
                let message = format!(
                    "{point} is not mounted, though {sign}, so {path} would land on another file system"
                );
                self.note(
                    Level::Error,
                    Check::Unmounted,
                    Some(wanted.key),
                    message,
                    format!("mount {point}"),
                );
            }
        }
    }

    /// A mount point above `path` that a fellow has and this host lacks, unless another fellow runs without it too.
    fn mounted_elsewhere(&self, wanted: &Instance, path: &HostPath) -> Option<(HostPath, String)> {
        let world = &self.world;
        let lacks = |facts: &Facts, point: &HostPath| {
            facts.mount_points.is_some()
                && facts.mount_of(path).is_none_or(|own| !point.contains(own))
        };
        let seen = || {
            fellows(world, wanted)
                .filter_map(|it| Some((it, &world.observed.view(&it.host.access)?.facts)))
        };
        let (fellow, point) = seen().find_map(|(fellow, facts)| {
            let point = facts
                .mount_of(path)
                .filter(|point| point.contains(self.facts.real_path(path)))?;
            (lacks(self.facts, point) && !SYSTEM.contains(&point.as_str()))
                .then_some((fellow, point))
        })?;
        let uses_it = |other: &Instance| {
            let applied = world
                .ledger
                .records
                .get(&other.key)
                .map(|record| &record.applied);
            applied.is_some_and(|applied| applied.mounts.iter().any(|used| point.contains(used)))
        };
        let is_usual = seen().any(|(other, facts)| uses_it(other) && lacks(facts, point));
        (!is_usual).then(|| {
            (
                point.clone(),
                format!("it is a mount on {}", fellow.host.name),
            )
        })
    }
}
