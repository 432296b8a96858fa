//! What large clusters cost. `make bench` runs these.

use std::net::Ipv4Addr;
use std::time::Duration;

use adm_controllers::model::names::InstanceKey;
use adm_controllers::model::role::Role::{DataNode, Master, MetaNode};
use adm_controllers::spec::manifest::Files;
use adm_controllers::state::observed::{DataPartition, State};
use serde_json::json;
use tokio::time::sleep;

use crate::layout::Layout;
use crate::outside::Scene;
use crate::run::{Run, Verdict, simulate};
use crate::world::{self, World};

/// The longest chain of restarts in which each began after the one before had caught up again.
fn rounds(effects: &[(u64, String)]) -> usize {
    let (mut rounds, mut is_starting) = (Vec::<(u64, usize)>::new(), Vec::new());
    for (at, effect) in effects {
        let instance = effect
            .split_once(' ')
            .map(|(_, rest)| rest.split(" of ").next());
        if effect.starts_with("Stop") {
            let earlier = rounds
                .iter()
                .filter(|(back, _)| back <= at)
                .map(|(_, round)| *round)
                .max();
            is_starting.push((instance, earlier.unwrap_or(0) + 1));
        } else if let Some((_, round)) = is_starting
            .iter()
            .find(|(stopped, _)| effect.starts_with("Start") && *stopped == instance)
        {
            rounds.push((at + world::BOOT + world::CATCH_UP, *round));
        }
    }
    rounds
        .into_iter()
        .map(|(_, round)| round)
        .max()
        .unwrap_or(0)
}

/// Within a nodeset every two nodes share a partition, so no order takes fewer rounds than a nodeset has nodes.
#[test]
#[ignore = "`make bench` runs it"]
fn rolling_180_datanodes_in_10_nodesets() {
    let placed = [
        (Master, (1..=3).collect()),
        (MetaNode, (1..=3).collect()),
        (DataNode, (1..=180).collect()),
    ]
    .into();
    let mut layout = Layout {
        hosts: 180,
        nodeset_size: 18,
        placed,
        disks: 1,
        ..Layout::small()
    };
    let pairs =
        (0..10).flat_map(|rack| (0..18).flat_map(move |a| (0..a).map(move |b| (rack, a, b))));
    let replicas = pairs.zip(1..).flat_map(|((rack, a, b), id)| {
        let third = (0..18)
            .map(|step| (a + b + step) % 18)
            .find(|c| ![a, b].contains(c))
            .unwrap();
        [a, b, third].map(|nth| (DataNode, 18 * rack + nth + 1, id))
    });
    let scene = simulate(&Scene::default(), &layout, 0, async |run| {
        run.establish(replicas).await
    })
    .unwrap();
    layout.levels.insert(DataNode, "info");
    for slots in [18, 1] {
        let roll = async |run: &mut Run| {
            run.converge()
                .await
                .map(|()| run.outside.stage().effects.clone())
        };
        let effects = simulate(
            &scene,
            &Layout {
                slots,
                ..layout.clone()
            },
            0,
            roll,
        )
        .unwrap();
        let seconds = (effects[effects.len() - 1].0 - effects[0].0) / 1000;
        println!(
            "maxUnavailable {slots}: {} rounds, {seconds} simulated seconds",
            rounds(&effects)
        );
    }
}

/// Ten instances on each host, and three masters.
fn fleet(hosts: &[Ipv4Addr]) -> Files {
    let listed: Vec<_> = hosts
        .iter()
        .zip(1..)
        .map(|(ip, number)| json!({"host": format!("h{number}"), "hostname": ip}))
        .collect();
    let on_each = |replica| json!([{"selector": {}, "replica": replica}]);
    let disks = json!([{"path": "/disk${ replica }"}]);
    let specs = [
        ("Cluster", json!({"image": "cfs-server:v3.5.3"})),
        (
            "Zone",
            json!({"nodesets": [{"name": "all", "hosts": listed}]}),
        ),
        ("Master", json!({"deploy": [{"hosts": ["h1", "h2", "h3"]}]})),
        (
            "MetaNode",
            json!({"config": {"logLevel": "warn", "totalMem": "4GiB"}, "deploy": on_each(4)}),
        ),
        ("DataNode", json!({"disks": disks, "deploy": on_each(4)})),
        ("ObjectNode", json!({"deploy": on_each(2)})),
    ];
    let file = |(kind, spec)| {
        let manifest = json!({"apiVersion": "cubefs.adm/v1", "kind": kind, "metadata": {"name": "east"}, "spec": spec});
        (format!("{kind}.yaml").into(), manifest.to_string())
    };
    specs.into_iter().map(file).collect()
}

/// Simulated time, the operator's processor time, and the servers that it has probed.
#[derive(Clone, Copy)]
struct Cost {
    time: Duration,
    work: Duration,
    probes: u64,
}

impl Cost {
    fn so_far(run: &Run) -> Self {
        let stage = run.outside.stage();
        Self {
            time: Duration::from_millis(stage.scene.world.now),
            work: stage.work,
            probes: stage.probes,
        }
    }

    fn until_now(self, run: &Run) -> Self {
        let now = Self::so_far(run);
        Self {
            time: now.time - self.time,
            work: now.work - self.work,
            probes: now.probes - self.probes,
        }
    }
}

async fn remove_a_datanode(run: &mut Run) -> Verdict {
    const IDLE: Duration = Duration::from_secs(20);
    let before = Cost::so_far(run);
    sleep(IDLE).await;
    let idle = before.until_now(run);

    let snapshots = run.operator().await.snapshots;
    let key = run.world(|world| {
        *world
            .containers
            .keys()
            .rfind(|key| key.role == DataNode)
            .unwrap()
    });
    let removed = Cost::so_far(run);
    run.world(|world| {
        world.containers.remove(&key);
        world.changed_hosts.insert(key.ip);
    });
    run.outside.stage().send_events();
    let runs = |world: &mut World| {
        world
            .containers
            .get(&key)
            .is_some_and(|it| it.state == State::Running)
    };
    while !run.world(runs) {
        sleep(Duration::from_millis(10)).await;
    }
    let running = removed.until_now(run);
    while !snapshots.borrow().status.ready {
        run.tick().await?;
    }
    let ready = removed.until_now(run);
    println!(
        "A datanode is removed among {}: it runs again after {:.0?}, of which {:.1?} are work; until Ready, {:.1?} of work and {} probes in {:.1?}; idle, {:.1?} and {} in {IDLE:?}",
        run.world(|world| world.containers.len()),
        running.time + running.work,
        running.work,
        ready.work,
        ready.probes,
        ready.time,
        idle.work,
        idle.probes,
    );
    Ok(())
}

#[test]
#[ignore = "`make bench` runs it"]
fn repairing_one_instance_among_many() {
    for hosts in [10, 1000] {
        let hosts: Vec<_> = (1..=hosts)
            .map(|number| Ipv4Addr::from(0xc612_0000_u32 + number))
            .collect();
        let story = async |run: &mut Run| {
            run.files = fleet(&hosts);
            run.checks_rounds = false;
            run.world(|world| {
                world
                    .machines
                    .extend(hosts.iter().map(|ip| (*ip, Default::default())))
            });
            run.converge().await?;
            run.world(|world| {
                let nodes = world
                    .masters
                    .nodes
                    .keys()
                    .filter(|key| key.role == DataNode);
                let holders: Vec<_> = nodes.copied().step_by(4).collect();
                for (holders, id) in holders.chunks_exact(3).zip(1..) {
                    put_partition(world, id, holders);
                }
            });
            // By then it has its first backup, and every host reports its changes.
            sleep(Duration::from_secs(45)).await;
            run.converge().await?;
            remove_a_datanode(run).await
        };
        simulate(&Scene::default(), &Layout::small(), 0, story)
            .unwrap_or_else(|failure| panic!("{}", failure.lines().last().unwrap()));
    }
}

/// Of one volume, whose view then stands still.
fn put_partition(world: &mut World, id: u64, holders: &[InstanceKey]) {
    for key in holders {
        world.add_replica(*key, id);
    }
    let partition = DataPartition {
        holders: holders.to_vec(),
        replicas: 3,
        writable: true,
    };
    let volume = world.volumes.by_name.entry("photos".into()).or_default();
    volume.view.data.insert(id, partition);
    world.volumes.next_view = u64::MAX;
}

#[test]
#[ignore = "`make bench` runs it"]
fn what_the_masters_send_while_nothing_is_going_on() {
    const WATCHED: Duration = Duration::from_secs(1800);
    let placed = [(Master, 1..=3), (MetaNode, 1..=3), (DataNode, 1..=180)];
    let placed = placed.map(|(role, hosts)| (role, hosts.collect())).into();
    let layout = Layout {
        hosts: 180,
        nodeset_size: 18,
        placed,
        disks: 1,
        ..Layout::small()
    };
    let story = async |run: &mut Run| {
        run.checks_rounds = false;
        run.converge().await?;
        run.world(|world| {
            let nodes: Vec<_> = world
                .masters
                .nodes
                .keys()
                .copied()
                .filter(|key| key.role == DataNode)
                .collect();
            for (holders, id) in nodes.chunks_exact(3).cycle().zip(1..=180_000) {
                put_partition(world, id, holders);
            }
        });
        sleep(Duration::from_secs(60)).await;
        run.converge().await?;
        let before = run.outside.stage().bytes_from_masters;
        sleep(WATCHED).await;
        let bytes = run.outside.stage().bytes_from_masters - before;
        println!(
            "180 datanodes of 3,000 partitions each, idle: {:.2} MB a second from the masters",
            bytes as f64 / 1e6 / WATCHED.as_secs_f64()
        );
        Ok(())
    };
    simulate(&Scene::default(), &layout, 0, story)
        .unwrap_or_else(|failure| panic!("{}", failure.lines().last().unwrap()));
}
