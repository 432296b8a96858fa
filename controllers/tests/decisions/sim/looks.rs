//! What the operator sees of the fake world.

use std::collections::{BTreeMap, BTreeSet};

use adm_controllers::instance::Instance;
use adm_controllers::names::Digest;
use adm_controllers::observed::{
    Container, HostFault, HostView, LocalImage, MASTER_GROUP, MastersView, Probe, RaftProgress, Seen, Standing, State,
    Survey,
};
use adm_controllers::role::Role;

use super::{Link, Machine, Server, Sim};

impl Sim {
    pub(super) fn look(&mut self) {
        let (at, surveys) = (self.now, self.ledger.surveys());
        let listed = self.ledger.blueprint().unwrap().hosts.values();
        let hosts = listed.chain(self.ledger.instances().map(|instance| &instance.host));
        let hosts: BTreeMap<_, _> = hosts.map(|host| (host.access.clone(), host.ip)).collect();
        for (access, survey) in surveys {
            let machine = self.machine(hosts[&access]);
            let value = match machine.link {
                Link::Up => Ok(machine.view(&survey)),
                Link::Down => Err(HostFault { message: "timed out".into(), needs_person: false }),
                Link::Hanging => continue,
            };
            self.observed.hosts.insert(access, Seen { at, value });
        }
        let masters = self.ask_masters();
        self.observed.tracks.retain(|key, _| self.ledger.records.contains_key(key));
        for instance in self.recorded().collect::<Vec<_>>() {
            if self.machines[&instance.key.ip].link == Link::Up {
                self.observed.note_probe(instance.key, Seen { at, value: self.probe(&instance, &masters) });
            }
        }
        self.observed.masters = Some(Seen { at, value: masters });
    }

    fn running(&self, instance: &Instance) -> Option<&Container> {
        let container = self.machines[&instance.key.ip].containers.get(&instance.role());
        container.filter(|container| container.state == State::Running)
    }

    fn ask_masters(&self) -> Result<MastersView, String> {
        let all: Vec<_> = self.recorded().filter(|instance| instance.role() == Role::Master).collect();
        let up: Vec<_> = all.iter().filter(|master| self.running(master).is_some()).collect();
        if up.len() * 2 <= all.len() {
            return Err("no leader".into());
        }
        let leader = up.iter().find(|master| master.host.name.as_str() == self.masters.leader).unwrap_or(&up[0]);
        Ok(MastersView {
            via: leader.key,
            name: leader.cluster.clone(),
            leader: Some(leader.key),
            has_volumes: self.masters.has_volumes,
            unwell: Some([Role::MetaNode, Role::DataNode].map(|role| (role, self.masters.unwell.clone())).into()),
        })
    }

    fn probe(&self, instance: &Instance, masters: &Result<MastersView, String>) -> Probe {
        let never_started = Server::default();
        let (server, running) = (self.servers.get(&instance.key).unwrap_or(&never_started), self.running(instance));
        let directories = &self.machines[&instance.key.ip].directories;
        let on_disk = instance.places.iter().filter_map(|place| directories.get(&place.path));
        let mut partitions: BTreeSet<_> = on_disk.flat_map(|directory| directory.partitions.clone()).collect();
        partitions.extend((instance.role() == Role::Master).then_some(MASTER_GROUP));
        let standing = server.listed.clone().map(|partitions| Standing {
            active: running.is_some(),
            heard: Some(running.map_or(0, |_| self.now.0).to_string()),
            writable: true,
            partitions,
            ..Standing::default()
        });
        let progress = RaftProgress { applied: if server.lagging { 1 } else { 9 }, leader_commit: 9 };
        Probe {
            run: running.map(|container| container.run.clone()),
            loaded: running
                .map(|_| partitions.iter().map(|id| (*id, server.replicas)).collect())
                .ok_or("refused".into()),
            standing: masters.clone().map(|_| standing),
            raft: partitions.iter().filter(|_| running.is_some()).map(|id| (*id, progress)).collect(),
        }
    }
}

impl Machine {
    /// Every host has every image.
    fn view(&mut self, survey: &Survey) -> HostView {
        let images = survey.images.keys();
        HostView {
            containers: self.containers.values().cloned().collect(),
            strangers: self.strangers.iter().map(|name| ((*name).into(), None)).collect(),
            directories: survey
                .directories
                .iter()
                .map(|path| (path.clone(), self.directory(path.as_str()).clone()))
                .collect(),
            images: images
                .map(|name| (name.clone(), LocalImage { name: name.clone(), content: Digest::of(name) }))
                .collect(),
        }
    }
}
