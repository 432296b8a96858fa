//! The checks of one instance against its host.

use bytesize::ByteSize;

use super::Subject;
use crate::model::diagnostic::Level::{Error, Warning};
use crate::model::host::Network;
use crate::model::instance::Instance;
use crate::model::names::{HostPath, list};
use crate::model::role::Role;
use crate::spec::check::Check;

const GIB: u64 = 1 << 30;
/// With no more than this available, the masters give a datanode no partition.
pub(crate) const WRITABLE_ABOVE: u64 = 10 * GIB;

/// What a metanode may fill on a host with this much memory.
pub(crate) fn metanode_memory(instance: &Instance, host_memory: u64) -> Option<u64> {
    instance
        .number("memRatio")
        .map(|ratio| host_memory / 100 * ratio)
        .or(instance.number("totalMem"))
}

impl Subject<'_> {
    pub(super) fn check_instance(&mut self, instance: &Instance) {
        let old = self
            .world
            .ledger
            .records
            .get(&instance.key)
            .map(|record| &record.applied);
        if old.is_some_and(|old| old.hash == instance.hash) {
            return;
        }
        if old.is_none_or(|old| old.open_files != instance.open_files) {
            self.check_open_files(instance);
        }
        if instance.role() == Role::MetaNode {
            self.check_memory(instance);
        }
        self.check_ports(instance, old.map(|old| &**old));
        self.check_mounts(instance);
        // adm makes what lies in its own directory. Anything else that is missing is likely not mounted.
        let is_given = |disk: &&_| {
            !instance.home.parent().parent().contains(disk)
                && old.is_none_or(|old| !old.mounts.contains(disk))
        };
        for disk in instance.disks().filter(is_given) {
            if self
                .facts
                .paths
                .get(disk)
                .is_some_and(|storage| !storage.exists)
            {
                let help = format!("mount a disk there, or run `mkdir -p {disk}`");
                self.note(
                    Error,
                    Check::DiskExists,
                    Some(instance.key),
                    format!("the disk {disk} does not exist"),
                    help,
                );
            }
        }
        let kept_on = |node: &Instance, disk: &HostPath| {
            node.reserves()
                .find(|(own, _)| *own == disk)
                .map(|(_, reserve)| reserve.max(node.number("diskRdonlySpace").unwrap_or(0)))
        };
        let keeps_more = |old: &Instance| {
            old.disks()
                .any(|disk| kept_on(instance, disk) > kept_on(old, disk))
        };
        if old.is_none_or(|old| keeps_more(old)) && instance.role() == Role::DataNode {
            self.check_room(instance);
        }
    }

    fn check_open_files(&mut self, instance: &Instance) {
        let most = self.known(
            Check::OpenFiles,
            self.facts.open_files,
            "its limits cannot be read",
        );
        if let Some(most) = most.filter(|most| *most < instance.open_files.into()) {
            let message = format!(
                "Docker can grant {most} open files, and `openFiles` is {}",
                instance.open_files
            );
            self.note(
                Error,
                Check::OpenFiles,
                Some(instance.key),
                message,
                "raise `fs.nr_open` and dockerd's `LimitNOFILE`",
            );
        }
    }

    fn check_ports(&mut self, instance: &Instance, old: Option<&Instance>) {
        // A private network has ports of its own.
        let listening = self.known(
            Check::Ports,
            self.facts.listening.as_ref(),
            "its sockets cannot be read",
        );
        if instance.host.network != Network::Host {
            return;
        }
        let Some(listening) = listening else { return };
        let is_own = |port| old.is_some_and(|old| old.opened_ports().any(|(_, had)| had == port));
        let taken: Vec<_> = instance
            .opened_ports()
            .filter(|(_, port)| listening.contains(port) && !is_own(*port))
            .collect();
        if !taken.is_empty() {
            let ports = list(taken.iter().map(|(what, port)| format!("{port} ({what})")));
            let message = format!(
                "something listens already on port {ports}, which {} needs",
                instance.name
            );
            self.note(
                Error,
                Check::Ports,
                Some(instance.key),
                message,
                "stop that, or choose another port",
            );
        }
    }

    fn check_memory(&mut self, instance: &Instance) {
        let Some(memory) = self.known(
            Check::Memory,
            self.facts.memory,
            "its memory cannot be read",
        ) else {
            return;
        };
        let Some(claimed) = metanode_memory(instance, memory) else {
            return;
        };
        let key = instance
            .number("memRatio")
            .map_or("`totalMem`".into(), |ratio| format!("`memRatio` {ratio}"));
        let masters = self.blueprint.of_role(Role::Master).iter();
        let reserve = masters
            .filter_map(|master| master.number("metaNodeReservedMem"))
            .max()
            .unwrap_or(GIB);
        let [claim, all, most, kept] =
            [claimed, memory, memory.saturating_sub(GIB), reserve].map(ByteSize);
        let (message, help) = if claim > most {
            (
                format!(
                    "{key} gives {} {claim}, and it exits above {all} of memory - 1 GiB = {most}",
                    instance.name
                ),
                format!("set `totalMem` to {most} at most; `adm advise config` gives a value"),
            )
        } else if claim <= kept {
            (
                format!(
                    "{key} gives {} {claim} of {all}, and it is never writable, as the masters keep {kept} free",
                    instance.name
                ),
                "raise that, or lower the masters' `metaNodeReservedMem`; `adm advise config` gives values".into(),
            )
        } else {
            return;
        };
        self.note(Error, Check::Memory, Some(instance.key), message, help);
    }

    fn check_room(&mut self, instance: &Instance) {
        let kept = instance.number("diskRdonlySpace").unwrap_or_default();
        let disks = instance
            .reserves()
            .map(|(disk, reserve)| Some((disk, reserve, self.facts.paths.get(disk)?.free)));
        let lack = "`stat` tells nothing of its disks";
        let Some(disks) = self.known(Check::DiskRoom, disks.collect::<Option<Vec<_>>>(), lack)
        else {
            return;
        };
        let (mut usable, mut terms) = (0u64, Vec::new());
        for (disk, reserve, free) in disks {
            let (why, kept) = if reserve > kept {
                ("`reserve`", reserve)
            } else {
                ("`diskRdonlySpace`", kept)
            };
            if free <= kept {
                let message = format!(
                    "{disk} has {} free, all within its {why} of {}",
                    ByteSize(free),
                    ByteSize(kept)
                );
                self.note(
                    Warning,
                    Check::DiskRoom,
                    Some(instance.key),
                    message,
                    "lower that, or free some room",
                );
            }
            usable = usable.saturating_add(free.saturating_sub(kept));
            terms.push(format!(
                "{} free on {disk} - {} {why}",
                ByteSize(free),
                ByteSize(kept)
            ));
        }
        if usable <= WRITABLE_ABOVE {
            let (sum, [usable, least]) =
                (terms.join(" + "), [usable, WRITABLE_ABOVE].map(ByteSize));
            let message = format!(
                "{} would never be writable: {sum} = {usable}, and it takes over {least}",
                instance.name
            );
            self.note(
                Error,
                Check::DiskRoom,
                Some(instance.key),
                message,
                "give it more room, or keep less of it free",
            );
        }
    }
}
