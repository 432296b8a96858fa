//! Any mix of queues, rollouts, loans, expiries and faults, judged by the fake world and not by the ledger.

use std::collections::BTreeSet;

use adm_controllers::state::observed::State;
use adm_controllers::state::operation::OperationState;
use adm_controllers::state::queues::Priority;
use adm_controllers::workflows::maintenance::{Allocate, Fault, Submission};
use adm_controllers::workflows::request::Request;
use fastrand::Rng;

use crate::rollouts::three_threes;
use crate::sim::{Borrower, Link, Sim, ada, names};

const HOSTS: [&str; 9] = ["h1", "h2", "h3", "h4", "h5", "h6", "h7", "h8", "h9"];
const QUEUES: [&str; 3] = ["a", "b.x", "b.y"];
const ROUGH_TURNS: usize = 80;
const MOST_CALM_TURNS: usize = 3000;

struct Program {
    queue: &'static str,
    borrower: Option<Borrower>,
    wanted: Vec<&'static str>,
    held: Vec<&'static str>,
    silent_turns: usize,
    grants: usize,
}

struct Trial {
    seed: u64,
    random: Rng,
    sim: Sim,
    budget: usize,
    /// The instances that hold the replicas of each partition, and the masters.
    groups: Vec<Vec<String>>,
    /// The instances that adm has stopped, and that are not whole again.
    away: BTreeSet<String>,
    is_rough: bool,
}

fn scheduling(random: &mut Rng) -> String {
    let patience = random
        .choice(["", "preemptAfter: {belowMin: 3s, belowShare: 6s},"])
        .unwrap();
    let (scheduler, [a, b, x, y]) = if random.bool() {
        let mut queue = || {
            format!(
                "weight: {}, min: {}, max: {}",
                random.u8(1..5),
                random.u8(..3),
                random.u8(1..4)
            )
        };
        ("fair", [queue(), queue(), queue(), queue()])
    } else {
        let a = random.u8(1..5) * 10;
        let b = random.u8(1..6) * 10;
        let x = random.u8(1..10) * 10;
        (
            "capacity",
            [a, b, x, 100 - x].map(|percent| format!("capacity: {percent}")),
        )
    };
    format!(
        "{{scheduler: {scheduler}, {patience} queues: {{a: {{{a}}}, b: {{{b}, queues: {{x: {{{x}}}, y: {{{y}}}}}}}}}}}"
    )
}

fn host_of(who: &str) -> &str {
    &who[..2]
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let budget = random.usize(1..=3);
        let mut sim = three_threes(&format!("maxUnavailable: {budget}, canary: 0, timeout: 1h"));
        let on = |hosts: &[&str], role: &str| {
            hosts
                .iter()
                .map(|host| format!("{host}/{role}"))
                .collect::<Vec<_>>()
        };
        let mut groups = vec![on(&HOSTS[..3], "master"), on(&HOSTS[..3], "metanode")];
        groups.extend(HOSTS.chunks(3).map(|hosts| on(hosts, "datanode")));
        for id in 9..9 + random.u64(..3) {
            groups.push(on(&random.choose_multiple(HOSTS, 3), "datanode"));
            groups
                .last()
                .unwrap()
                .iter()
                .for_each(|who| sim.give_replica(who, id));
        }
        sim.load_queues(&scheduling(&mut random));
        sim.slow_starts = true;
        Self {
            seed,
            random,
            sim,
            budget,
            groups,
            away: BTreeSet::new(),
            is_rough: true,
        }
    }

    fn happens(&mut self, one_in: u8) -> bool {
        self.is_rough && self.random.u8(..one_in) == 0
    }

    fn is_whole(&mut self, who: &str) -> bool {
        self.sim.host(host_of(who)).link == Link::Up
            && self.sim.container(who).state == State::Running
            && !self.sim.server(who).lagging
    }

    fn change_manifests(&mut self, number: usize) {
        let queue = self.random.choice(["default", "a", "b.y"]).unwrap();
        self.sim.revise(|folder| {
            folder.map(|text| {
                let line = |line: &str| match line {
                    _ if line.contains("name: datas") => {
                        format!("metadata: {{name: datas, queue: {queue}}}\n")
                    }
                    _ if line.contains("vars.data") => {
                        format!(
                            "  config: {{logLevel: '${{ vars.data }}', tickInterval: {}}}\n",
                            500 + number
                        )
                    }
                    _ => format!("{line}\n"),
                };
                text.lines().map(line).collect()
            })
        });
        assert_eq!(self.sim.observed.source_faults, []);
    }

    fn make_trouble(&mut self, turn: usize) {
        let host = self.random.choice(HOSTS).unwrap();
        if self.happens(25) {
            self.sim.host(host).link = Link::Down;
        } else if self.happens(25) {
            self.sim.container(&format!("{host}/datanode")).state = State::Stopped;
        } else if self.happens(20) {
            self.sim.restart_operator();
        } else if self.happens(20) {
            self.change_manifests(turn);
        } else if self.happens(20) {
            self.sim.request(Request::restart([self
                .sim
                .instance(&format!("{host}/datanode"))
                .key]));
        } else if self.happens(40) {
            self.sim.load_queues(&scheduling(&mut self.random));
        }
    }

    fn heal(&mut self) {
        for who in self.groups.concat() {
            if !self.is_rough || self.random.u8(..4) == 0 {
                self.sim.server(&who).lagging = false;
                self.sim.host(host_of(&who)).link = Link::Up;
            }
        }
    }

    fn take_turn(&mut self) {
        let whole: BTreeSet<_> = self
            .groups
            .concat()
            .into_iter()
            .filter(|who| self.is_whole(who))
            .collect();
        self.away.retain(|who| !whole.contains(who));
        for order in self.sim.turn() {
            let Some(("stop" | "restart", who)) = order
                .split_once(' ')
                .filter(|(_, who)| whole.contains(*who))
            else {
                continue;
            };
            let mut peers = self
                .groups
                .iter()
                .filter(|group| group.iter().any(|member| member == who))
                .flatten();
            assert!(
                peers.all(|peer| whole.contains(peer)),
                "seed {}: {order} beside one that is down",
                self.seed
            );
            self.away.insert(who.into());
        }
        let hosts: BTreeSet<_> = self.away.iter().map(|who| host_of(who)).collect();
        let worst = self
            .groups
            .iter()
            .map(|group| group.iter().filter(|who| self.away.contains(*who)).count())
            .max();
        assert!(
            hosts.len() <= self.budget && worst <= Some(1),
            "seed {}: {:?}",
            self.seed,
            self.away
        );
    }

    fn run(&mut self, program: &mut Program) {
        program.silent_turns = if self.happens(60) {
            15
        } else {
            program.silent_turns.saturating_sub(1)
        };
        if program.silent_turns > 0 {
            return;
        } else if program.wanted.is_empty() {
            program.wanted = self.random.choose_multiple(HOSTS, 2);
        }
        let Some(borrower) = &mut program.borrower else {
            let queue = Some(program.queue.into());
            let priority = self.random.choice(Priority::ALL).unwrap();
            let submission = Submission {
                queue,
                priority,
                expiry_seconds: Some(10),
                ..Submission::default()
            };
            program.borrower = Some(Borrower::submit(&mut self.sim, submission, &ada()).unwrap());
            return;
        };
        let releases: Vec<_> = program
            .held
            .iter()
            .copied()
            .filter(|_| !self.is_rough || self.random.u8(..3) == 0)
            .collect();
        let request = Allocate {
            asks: Some(names(&program.wanted)),
            releases: names(&releases),
            ..Allocate::default()
        };
        match borrower.allocate(&mut self.sim, request) {
            Ok(reply) => {
                program.held.retain(|host| !releases.contains(host));
                for host in HOSTS
                    .into_iter()
                    .filter(|host| reply.granted.iter().any(|it| it.host.as_str() == *host))
                {
                    let machine = self.sim.host(host);
                    assert!(
                        machine
                            .containers
                            .values()
                            .all(|it| it.state == State::Stopped),
                        "seed {}",
                        self.seed
                    );
                    machine.link = Link::Down;
                    program.wanted.retain(|wanted| *wanted != host);
                    program.held.push(host);
                    program.grants += 1;
                }
            }
            Err(Fault::NotRegistered) => {
                assert_eq!(borrower.register(&mut self.sim).len(), program.held.len())
            }
            Err(_)
                if self
                    .sim
                    .desk()
                    .issue(borrower.token.clone(), &ada())
                    .is_ok() => {}
            Err(fault) => {
                let state = self
                    .sim
                    .ledger
                    .operations
                    .find(borrower.token.operation)
                    .map(|operation| operation.state);
                assert_eq!(
                    state,
                    Some(OperationState::Failed),
                    "seed {}: {fault}",
                    self.seed
                );
                (program.borrower, program.held) = (None, Vec::new());
            }
        }
    }

    fn step(&mut self, turn: usize, programs: &mut [Program]) {
        self.heal();
        self.make_trouble(turn);
        self.take_turn();
        programs.iter_mut().for_each(|program| self.run(program));
    }
}

#[test]
fn the_budget_holds_no_two_replicas_are_down_and_no_queue_starves() {
    let seeds = std::env::var("ADM_SEEDS").map_or(10, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut trial = Trial::new(seed);
        let mut programs = QUEUES.map(|queue| Program {
            queue,
            borrower: None,
            wanted: vec![],
            held: vec![],
            silent_turns: 0,
            grants: 0,
        });
        (0..ROUGH_TURNS).for_each(|turn| trial.step(turn, &mut programs));

        // The programs never stop asking, and yet each of them is served, and the rollout too.
        trial.is_rough = false;
        trial.change_manifests(ROUGH_TURNS);
        programs.iter_mut().for_each(|program| program.grants = 0);
        let is_served = (0..MOST_CALM_TURNS).any(|turn| {
            trial.step(turn, &mut programs);
            let changed = trial.sim.ledger.records.values().filter(|it| {
                it.applied
                    .config
                    .get("tickInterval")
                    .is_some_and(|tick| *tick == 500 + ROUGH_TURNS)
            });
            changed.count() > 1 && programs.iter().all(|program| program.grants > 0)
        });
        assert!(
            is_served,
            "seed {seed}: {}",
            serde_json::json!(trial.sim.status.queues)
        );

        let is_at_rest = (0..MOST_CALM_TURNS).any(|turn| {
            trial.step(turn, &mut []);
            trial.sim.status.ready && trial.sim.ledger.operations.open().count() == 0
        });
        assert!(is_at_rest, "seed {seed}: {:?}", trial.sim.status.summary());
    }
}
