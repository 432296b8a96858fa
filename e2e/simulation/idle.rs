//! An operator with nothing to do does next to nothing, and still notices what goes wrong.

use std::time::Duration;

use adm_controllers::model::block::Reason;
use adm_controllers::model::role::Role::DataNode;
use adm_controllers::report::status::{ConditionType, InstanceStatus};
use tokio::time::sleep;

use crate::LIVE;
use crate::layout::{DISKS, Layout, ip};
use crate::run::{Run, Verdict, simulate};
use crate::world::World;

/// Gives the cluster so many replicas that a node is probed only every minute or two.
async fn come_to_rest(run: &mut Run) -> Verdict {
    run.converge().await?;
    run.world(|world| {
        let nodes: Vec<_> = world
            .masters
            .nodes
            .keys()
            .copied()
            .filter(|key| key.role != DataNode)
            .collect();
        for id in 100..20_000 {
            nodes.iter().for_each(|key| world.add_replica(*key, id));
        }
    });
    sleep(Duration::from_secs(40)).await;
    run.converge().await
}

/// The status of the second host's datanode ten seconds after `fault`, which nobody tells adm of.
fn status_after(fault: fn(&mut World)) -> InstanceStatus {
    let story = async |run: &mut Run| {
        come_to_rest(run).await?;
        run.outside.stage().drops_events = true;
        run.world(fault);
        sleep(Duration::from_secs(10)).await;
        let snapshot = run.operator().await.snapshots.borrow().clone();
        let mut instances = snapshot.status.instances.iter();
        Ok(instances
            .find(|it| (it.role, it.key.ip) == (DataNode, ip(2)))
            .unwrap()
            .clone())
    };
    simulate(&LIVE, &Layout::small(), 0, story).unwrap_or_else(|failure| panic!("{failure}"))
}

#[test]
fn it_writes_nothing_and_surveys_a_host_only_every_few_minutes() {
    let story = async |run: &mut Run| {
        come_to_rest(run).await?;
        let counts = |run: &Run| {
            let stage = run.outside.stage();
            (stage.scene.commits, stage.surveys)
        };
        let before = counts(run);
        sleep(Duration::from_secs(600)).await;
        let after = counts(run);
        assert_eq!(after.0, before.0);
        // Of four hosts, each two to four times.
        assert!(
            (8..=16).contains(&(after.1 - before.1)),
            "{before:?}, {after:?}"
        );
        Ok(())
    };
    simulate(&LIVE, &Layout::small(), 0, story).unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_lost_disk_is_noticed_within_ten_seconds() {
    let status =
        status_after(|world| drop(world.machine(ip(2)).directories.remove(&DISKS[1].into())));
    assert!(
        status.alerts.contains(&ConditionType::BadDisk),
        "{status:?}"
    );
}

#[test]
fn a_node_that_hangs_is_noticed_once_the_masters_miss_it() {
    let status = status_after(|world| {
        let mut containers = world.containers.iter_mut();
        let (_, node) = containers
            .find(|(key, _)| (key.role, key.ip) == (DataNode, ip(2)))
            .unwrap();
        (node.loaded, node.boots) = (None, u64::MAX);
    });
    assert_eq!(status.block.map(|it| it.reason), Some(Reason::Starting));
}
