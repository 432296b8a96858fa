//! What orders do to the fake world.

use adm_controllers::image::{Pin, Version};
use adm_controllers::instance::PlaceKind;
use adm_controllers::names::Digest;
use adm_controllers::observed::{Container, MASTER_GROUP, STORE_FILE, State};
use adm_controllers::plan::{Order, Work};
use adm_controllers::role::Role;
use adm_controllers::safety::identity::Clearance;

use super::{Cut, Link, Sim};

impl Sim {
    pub(super) fn act(&mut self, cut: Option<Cut>) -> Vec<String> {
        let mut taken = Vec::new();
        for step in self.plan.steps.clone() {
            let Some(order) = self.ledger.intend(&step, &self.observed, self.now) else { continue };
            taken.push(format!("{} {}/{}", step.action, step.host, step.role));
            assert_eq!(self.machine(step.key.ip).link, Link::Up, "{taken:?} goes to a host that does not answer");
            if cut != Some(Cut::BeforeActing) {
                self.carry_out(&order);
            }
            if cut.is_none() {
                self.ledger.complete(&order);
            }
        }
        for image in self.plan.fetches.iter().map(|fetch| &fetch.image) {
            let pin = Pin { content: Digest::of(image), aliases: Vec::new(), version: Version::guess(image) };
            self.ledger.pin(image.clone(), pin);
        }
        taken
    }

    fn carry_out(&mut self, order: &Order) {
        let (instance, role) = (&order.instance, order.instance.role());
        let machine = self.machine(instance.key.ip);
        match &order.work {
            Work::Launch { clearance, .. } | Work::Start { clearance, .. } => {
                self.write_files(order, clearance);
                self.start(order, clearance);
            }
            Work::WriteFiles { clearance } => self.write_files(order, clearance),
            Work::Restore { .. } => {
                let container = machine.containers.get_mut(&role).unwrap();
                (container.name, container.state) = (instance.name.clone(), State::Running);
                container.restarts_itself = true;
            }
            Work::Halt { .. } => machine.containers.get_mut(&role).unwrap().state = State::Stopped,
            Work::Retire { .. } => {
                machine.containers.remove(&role);
                for path in instance.places.iter().map(|place| &place.path).chain([&instance.home]) {
                    machine.wipe(path.as_str());
                }
                self.servers.remove(&instance.key);
            }
        }
    }

    fn write_files(&mut self, order: &Order, clearance: &Clearance) {
        let (files, machine) = (order.files(clearance), self.machine(order.instance.key.ip));
        for file in files.marks {
            let directory = machine.directory(file.directory.as_str());
            assert!(file.first || directory.mark.is_some(), "{} is marked as if it were not new", file.directory);
            directory.mark = Some(file.mark);
        }
        machine.directory(order.instance.home.as_str()).config = Some(files.config);
    }

    fn start(&mut self, order: &Order, clearance: &Clearance) {
        let (instance, run) = (&order.instance, format!("{}-{}", order.id, self.now.0));
        let crashes = self.fatal_level.is_some_and(|level| instance.config["logLevel"] == level);
        let listed = &mut self.servers.entry(instance.key).or_default().listed;
        listed.get_or_insert_default().extend((instance.role() == Role::Master).then_some(MASTER_GROUP));

        let machine = self.machine(instance.key.ip);
        let home = machine.directory(instance.home.as_str());
        (home.started_with, home.masked) = (home.config.clone(), clearance.masked.iter().cloned().collect());
        for store in instance.places.iter().filter(|place| place.kind == PlaceKind::Store && !crashes) {
            machine.directory(store.path.as_str()).add_entry(STORE_FILE);
        }
        let container = Container {
            id: run.as_str().into(),
            name: instance.name.clone(),
            instance: order.id.clone(),
            hash: instance.hash.clone(),
            content: Some(Digest::of(&instance.image)),
            state: if crashes { State::Restarting } else { State::Running },
            run: run.into(),
            restarts: if crashes { 5 } else { 0 },
            exit_code: crashes.into(),
            restarts_itself: true,
            limited: false,
            cut_off: false,
            last_words: Vec::new(),
        };
        machine.containers.insert(instance.role(), container);
    }
}
