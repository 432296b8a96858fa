//! Folds what was seen into the ledger. This runs before every plan.

use std::sync::Arc;

use crate::event::Event;
use crate::health;
use crate::instance::{Instance, PlaceKind};
use crate::ledger::{Ledger, Phase, Record};
use crate::names::InstanceKey;
use crate::observed::{Observed, STORE_FILE};
use crate::safety::{bootstrap, holds};
use crate::time::Timestamp;
use crate::world::World;

impl Ledger {
    pub fn learn(&mut self, observed: &Observed, now: Timestamp) -> Vec<Event> {
        // Each lesson rests on the ones before it.
        for lesson in [learn_initialised, learn_names, learn_health] {
            let world = World { ledger: self, observed, now };
            let changed: Vec<(InstanceKey, Record)> =
                self.records.iter().filter_map(|(key, record)| Some((*key, lesson(&world, record)?))).collect();
            self.records.extend(changed);
        }
        let mut events = self.advance_operation(observed, now);
        if self.cluster.phase != Phase::Live
            && let Some(sign) = bootstrap::sign_of_data(&World { ledger: self, observed, now })
        {
            self.cluster.phase = Phase::Live;
            self.resolve_again();
            events.push(Event::new(now, "cluster", "Live", format!("the cluster is no longer bootstrapping: {sign}")));
        }
        if self.records.is_empty() && self.cluster.phase != Phase::Live {
            self.cluster.formation = None;
        }
        self.drop_unused_pins();
        events
    }

    /// Moves through the stages of forming a cluster without data afresh. A preview leaves this out.
    pub fn advance_reform(&mut self, observed: &Observed, now: Timestamp) -> Option<Event> {
        let (phase, message) = bootstrap::next_stage(&World { ledger: self, observed, now })?;
        self.cluster.phase = phase;
        Some(Event::new(now, "cluster", format!("{phase:?}"), message))
    }
}

/// Takes in every trace of initialisation, since the operator may have been cut off before storing it.
fn learn_initialised(world: &World<'_>, record: &Record) -> Option<Record> {
    let instance = &record.applied;
    let view = world.observed.view(&instance.host.access)?;
    let header = world.ledger.mark_header(record);
    let marked = |path| {
        view.directories.get(path).filter(|found| found.mark.as_ref().is_some_and(|mark| mark.is_for(&header, path)))
    };
    let was_created = view.container_of(&record.id).is_some_and(|container| container.hash == instance.hash);

    let mut initialised = record.initialised.clone();
    initialised.extend(
        marked(&instance.home).and_then(|home| home.mark.as_ref()).into_iter().flat_map(|mark| mark.initialised()),
    );
    for place in &instance.places {
        let directory = marked(&place.path);
        initialised.extend((was_created || directory.is_some()).then(|| place.path.clone()));
        let has_store = place.kind == PlaceKind::Store && directory.is_some_and(|store| store.has_store);
        initialised.extend(has_store.then(|| place.path.join(STORE_FILE)));
    }
    (initialised != record.initialised).then(|| Record { initialised, ..record.clone() })
}

/// Follows what restarts nothing: new names and SSH settings, and an edit undone before it took effect.
fn learn_names(world: &World<'_>, record: &Record) -> Option<Record> {
    let (old, blueprint) = (&record.applied, world.ledger.blueprint()?);
    let host = blueprint.hosts.get(&old.key.ip)?;
    if host.access != old.host.access && holds::is_found_on(world, record, host) != Some(true) {
        return None;
    }
    let running = world.sight(record).ok().and_then(|sighting| sighting.container);
    let in_effect = |wanted: &&Arc<Instance>| {
        wanted.hash == old.hash || running.is_some_and(|container| container.hash == wanted.hash)
    };
    let applied = match blueprint.instance(old.key).filter(in_effect) {
        Some(wanted) if Arc::ptr_eq(wanted, old) => return None,
        Some(wanted) => wanted.clone(),
        None if (&old.host.name, &old.host.access) == (&host.name, &host.access) => return None,
        None => {
            let mut renamed = Instance::clone(old);
            (renamed.host.name, renamed.host.access) = (host.name.clone(), host.access.clone());
            Arc::new(renamed)
        }
    };
    Some(Record { applied, ..record.clone() })
}

fn learn_health(world: &World<'_>, record: &Record) -> Option<Record> {
    let serving = health::serving(world, record).ok()?;
    let run = Some(serving.container.run.clone());
    let mut learnt = Record { heard_run: run.clone(), ..record.clone() };
    learnt.node_id = serving.track.standing().map(|standing| standing.id);
    if serving.track.lagging().is_empty() {
        learnt.caught_up_run = run;
    }
    if health::ready(world, record).is_ok() {
        learnt.ready_as = Some(serving.container.hash.clone());
    }
    (learnt != *record).then_some(learnt)
}
