//! Making partitions, steering writes off a node, and handing over leaders.

use crate::harness::{Cluster, data, wait_for};

fn create(cluster: &Cluster, count: usize) -> u64 {
    cluster.code(&format!("/dataPartition/create?name=vol1&count={count}"))
}

#[test]
fn new_partitions_go_round_the_writable_nodes() {
    let mut cluster = Cluster::start(1);
    let spares = [4, 5].map(|host| cluster.spare(cluster.site.datanode(host)));
    cluster.datanodes.extend(spares);
    assert_eq!(create(&cluster, 1), 7);
    cluster.create_volume();
    assert_eq!([0, 33, 4].map(|count| create(&cluster, count)), [2, 2, 0]);
    let held = || Vec::from_iter(cluster.datanodes.iter().map(|node| node.list("disk").len()));
    let before = held();
    assert!(
        before.iter().all(|count| [4, 5].contains(count)),
        "{before:?}"
    );

    cluster.set_read_only(&cluster.datanodes[0], true);
    assert_eq!(create(&cluster, 8), 0);
    assert_eq!(
        Vec::from_iter(held().iter().zip(&before).map(|(now, then)| now - then)),
        [0, 6, 6, 6, 6]
    );
    assert_eq!(
        cluster.code(&format!(
            "/dataReplica/add?id=8&addr={}",
            cluster.datanodes[0].addr()
        )),
        1
    );
    cluster.datanodes[1..3]
        .iter()
        .for_each(|node| cluster.set_read_only(node, true));
    assert_eq!(create(&cluster, 1), 1);
}

#[test]
fn a_read_only_node_closes_its_partitions_until_the_flag_is_cleared() {
    let mut cluster = Cluster::start(1);
    let spare = cluster.spare(cluster.site.datanode(4));
    cluster.create_volume();
    cluster.set_read_only(&spare, true);
    assert_eq!(create(&cluster, 2), 0);
    cluster.masters[0].restart();
    let record = || cluster.ask(&format!("/dataNode/get?addr={}", spare.addr()));
    wait_for("the heartbeats", || {
        cluster.writable_nodes() == 6 && record()["IsActive"] == true
    });
    assert!(record()["RdOnly"] == true && record()["IsWriteAble"] == false);
    let writable = cluster.writable_partitions();
    assert_eq!(writable.len(), 5 - spare.list("disk").len());
    assert!(!writable.concat().contains(&spare.addr()));
    cluster.set_read_only(&spare, false);
    assert_eq!(cluster.writable_partitions().len(), 5);
}

#[test]
fn a_new_leader_lists_nothing_as_writable_that_it_has_not_heard_of() {
    let mut cluster = Cluster::start(3);
    cluster.lead_from(0);
    cluster.wait_until_writable();
    cluster.create_volume();
    cluster.datanodes[0].kill();
    cluster.lead_from(1);
    wait_for("the other nodes", || cluster.writable_nodes() >= 5);
    assert_eq!(cluster.writable_partitions().len(), 0);
}

#[test]
fn a_partition_changes_its_leader_on_request() {
    let mut cluster = Cluster::start(1);
    cluster.create_volume();
    let hosts = cluster.writable_partitions();
    let kinds = [
        ("data", &cluster.datanodes, "/raftStatus?raftID=1"),
        ("meta", &cluster.metanodes, "/getRaftStatus?id=1"),
    ];
    for (kind, nodes, status) in kinds {
        for heir in nodes {
            assert_eq!(
                cluster.code(&format!(
                    "/{kind}Partition/changeleader?id=1&addr={}",
                    heir.addr()
                )),
                0
            );
            let id = data(&heir.prof(), status)["NodeID"].take();
            wait_for("the new leader", || {
                nodes
                    .iter()
                    .all(|node| data(&node.prof(), status)["Leader"] == id)
            });
        }
    }
    assert_eq!(cluster.writable_partitions(), hosts);
    let addr = cluster.datanodes[0].addr();
    cluster.datanodes[0].kill();
    assert_eq!(
        [1, 9].map(|id| cluster.code(&format!("/dataPartition/changeleader?id={id}&addr={addr}"))),
        [2, 11]
    );
}
