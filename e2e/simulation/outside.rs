//! What every call of the operator goes through: latency, lost replies, and the moment at which it is cut off.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use adm::clock::Clock;
use adm::store::{self, Entry, Store, Write};
use adm_controllers::model::time::Timestamp;
use async_trait::async_trait;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep};

use crate::world::{Machine, World};

const RECORDS: &str = "ledger/instance/";

/// All that outlasts an operator.
#[derive(Clone, Default)]
pub struct Scene {
    pub world: World,
    records: BTreeMap<String, Entry>,
    pub commits: i64,
}

pub struct Outside {
    this: Weak<Self>,
    stage: Mutex<Stage>,
    /// The world's time at an instant of tokio's.
    epoch: (u64, Instant),
}

pub struct Stage {
    pub scene: Scene,
    pub random: fastrand::Rng,
    /// The share of calls that fail, lose their reply or hang.
    pub flakiness: f32,
    pub drops_events: bool,
    pub watchers: Vec<(Ipv4Addr, UnboundedSender<()>)>,
    /// Remote effects and writes of the ledger, in order.
    pub effects: Vec<(u64, String)>,
    /// Moment `2n` is just before effect `n`, and `2n + 1` just after it.
    pub cut_at: Option<usize>,
    pub is_cut_off: bool,
    /// How often a server has been asked what it has loaded.
    pub probes: u64,
    pub surveys: u64,
    /// What the real masters would have sent in answer to questions.
    pub bytes_from_masters: usize,
    /// The processor time of the operator's loop: its rounds, its queue and its writes.
    pub work: Duration,
}

impl Stage {
    /// `None` if the operator dies at it.
    fn effect<T>(&mut self, name: Option<String>, work: impl FnOnce(&mut Scene) -> T) -> Option<T> {
        let before = name.as_ref().map(|_| 2 * self.effects.len());
        self.is_cut_off |= self.cut_at.take_if(|cut| Some(*cut) == before).is_some();
        let result = (!self.is_cut_off).then(|| work(&mut self.scene))?;
        self.effects
            .extend(name.map(|name| (self.scene.world.now, name)));
        self.is_cut_off |= self
            .cut_at
            .take_if(|cut| Some(*cut) == before.map(|moment| moment + 1))
            .is_some();
        (!self.is_cut_off).then_some(result)
    }

    pub fn send_events(&mut self) {
        let changed_hosts = std::mem::take(&mut self.scene.world.changed_hosts);
        if changed_hosts.is_empty() && self.scene.world.machines.values().all(Machine::answers) {
            return;
        }
        let is_told = |ip: &Ipv4Addr| !self.drops_events && changed_hosts.contains(ip);
        self.watchers.retain(|(ip, sender)| {
            self.scene.world.machines[ip].answers() && (!is_told(ip) || sender.send(()).is_ok())
        });
    }
}

impl Outside {
    pub fn new(scene: Scene, seed: u64) -> Arc<Self> {
        let epoch = (scene.world.now, Instant::now());
        let random = fastrand::Rng::with_seed(seed);
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            epoch,
            stage: Stage {
                scene,
                random,
                flakiness: 0.0,
                drops_events: false,
                watchers: Vec::new(),
                effects: Vec::new(),
                cut_at: None,
                is_cut_off: false,
                probes: 0,
                surveys: 0,
                bytes_from_masters: 0,
                work: Duration::ZERO,
            }
            .into(),
        })
    }

    pub fn shared(&self) -> Arc<Self> {
        self.this.upgrade().unwrap()
    }

    /// As it is by now.
    pub fn stage(&self) -> MutexGuard<'_, Stage> {
        let mut stage = self.stage.lock().unwrap();
        stage.scene.world.advance(self.now().0);
        stage
    }

    /// `effect` names a call that changes something. `None` if no answer comes, which may take until the deadline.
    pub async fn call<T>(
        &self,
        ip: Ipv4Addr,
        deadline: Duration,
        effect: Option<String>,
        work: impl FnOnce(&mut World) -> T,
    ) -> Option<T> {
        // In steps of 10 ms, so that many answers share a moment.
        let latency = 10 * self.stage().random.u64(1..4) - self.now().0 % 10;
        sleep(Duration::from_millis(latency)).await;
        let (answer, hangs) = {
            let mut stage = self.stage();
            let answers = stage.scene.world.machines[&ip].answers();
            let is_lost = stage.random.f32() < stage.flakiness;
            let arrives = answers && (!is_lost || stage.random.bool());
            let result = arrives
                .then(|| stage.effect(effect, |scene| work(&mut scene.world)))
                .flatten();
            stage.send_events();
            (
                if is_lost { None } else { result },
                !answers || stage.is_cut_off || is_lost && stage.random.u8(..4) == 0,
            )
        };
        if hangs {
            sleep(deadline).await;
        }
        answer
    }
}

impl Clock for Outside {
    fn now(&self) -> Timestamp {
        Timestamp(self.epoch.0 + self.epoch.1.elapsed().as_millis() as u64)
    }
}

#[async_trait]
impl Store for Outside {
    async fn list(&self, prefix: &str) -> Result<Vec<Entry>, store::Error> {
        Ok(self
            .stage()
            .scene
            .records
            .values()
            .filter(|entry| entry.key.starts_with(prefix))
            .cloned()
            .collect())
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<i64, store::Error> {
        let name = writes
            .iter()
            .find(|write| write.key.starts_with("ledger/"))
            .map(|write| format!("store {}", write.key));
        self.stage()
            .effect(name, |scene| scene.commit(writes))
            .ok_or(store::Error::Deposed)
    }
}

impl Scene {
    pub fn lose_state(&mut self) {
        self.records.clear();
        self.world.referee.recorded.clear();
    }
    fn commit(&mut self, writes: Vec<Write>) -> i64 {
        self.commits += 1;
        for Write { key, expect, value } in writes {
            assert_eq!(
                self.records.remove(&key).map(|entry| entry.version),
                expect,
                "{key}"
            );
            if let Some(record) = key.strip_prefix(RECORDS) {
                self.world.referee.recorded.insert(record.into());
                if value.is_none() {
                    self.world.referee.recorded.remove(record);
                    self.world.judge_forgetting(record);
                }
            }
            self.records.extend(value.map(|value| {
                (
                    key.clone(),
                    Entry {
                        key,
                        version: self.commits,
                        value,
                    },
                )
            }));
        }
        self.commits
    }
}
