//! Decommissioning nodes and disks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::json;

use crate::harness::{CREATE_VOLUME, Cluster, Process, get, s3, wait_for};

fn read(cluster: &Cluster, gateway: &Process, key: usize) -> (u16, String) {
    s3(
        gateway,
        &cluster.user("team_a"),
        "GET",
        &format!("/vol1/{key}"),
        "",
    )
}

fn on_node(cluster: &Cluster, call: &str, node: &Process) -> u64 {
    cluster.code(&format!("/dataNode/{call}?addr={}", node.addr()))
}

/// Drains `node` under writes and through a change of leader. Returns the acknowledged keys.
fn drain_under_writes(cluster: &Cluster, gateway: &Process, node: &Process) -> Vec<usize> {
    wait_for("the gateway", || get(&gateway.addr(), "/").0 == 403);
    let owner = cluster.user("team_a");
    let put = |key: usize| {
        s3(
            gateway,
            &owner,
            "PUT",
            &format!("/vol1/{key}"),
            &key.to_string(),
        )
        .0
    };
    let mut keys: Vec<_> = (0..20).inspect(|&key| assert_eq!(put(key), 200)).collect();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        // Bounded, so that a failed assertion cannot leave the scope waiting.
        let attempts = (20..2000).take_while(|_| !done.load(Ordering::Relaxed));
        let paced = attempts.inspect(|_| thread::sleep(std::time::Duration::from_millis(20)));
        let writer = scope.spawn(|| Vec::from_iter(paced.filter(|&key| put(key) == 200)));
        assert_eq!(on_node(cluster, "decommission", node), 0);
        assert_eq!(on_node(cluster, "decommission", node), 1);
        wait_for("a repair", || {
            cluster.ask("/dataPartition/diagnose")["BadDataPartitionInfos"][0].is_object()
        });
        cluster.lead_from(cluster.masters.len() - 1);
        wait_for("the record to go", || on_node(cluster, "get", node) == 12);
        done.store(true, Ordering::Relaxed);
        keys.extend(writer.join().unwrap());
    });
    assert_eq!(node.list("disk"), [""; 0]);
    keys
}

#[test]
fn a_drain_copies_every_object_and_outlives_the_leader() {
    let mut cluster = Cluster::start(3);
    cluster.lead_from(0);
    cluster.wait_until_writable();
    cluster.create_volume();
    let gateway = cluster.site.gateway().started();
    let _spare = cluster.spare(cluster.site.datanode(4));
    let keys = drain_under_writes(&cluster, &gateway, &cluster.datanodes[0]);
    cluster.datanodes.iter_mut().for_each(Process::kill);
    for key in keys {
        assert_eq!(read(&cluster, &gateway, key), (200, key.to_string()));
    }
}

#[test]
fn a_single_replica_is_copied_before_it_is_dropped() {
    let cluster = Cluster::start(1);
    assert_eq!(cluster.code(&format!("{CREATE_VOLUME}&replicaNum=1")), 0);
    wait_for("writable partitions", || {
        cluster.writable_partitions().len() == 3
    });
    let gateway = cluster.site.gateway().started();
    for key in drain_under_writes(&cluster, &gateway, &cluster.datanodes[0]) {
        assert_eq!(read(&cluster, &gateway, key), (200, key.to_string()));
    }
}

#[test]
fn a_drain_fails_without_a_spare_and_a_cancel_costs_a_replica() {
    let cluster = Cluster::start(1);
    cluster.create_volume();
    let node = &cluster.datanodes[0];
    let progress = || {
        cluster.ask(&format!(
            "/dataNode/queryDecommissionProgress?addr={}",
            node.addr()
        ))
    };
    assert_eq!(on_node(&cluster, "decommission", node), 0);
    wait_for("the failure", || progress()["Status"] == 6);
    assert_eq!(progress()["FailedDps"][0]["PartitionID"], 1);

    // It still counts as active, so the first move begins and cannot end.
    let mut spare = cluster.spare(cluster.site.datanode(4));
    spare.kill();
    wait_for("a new drain", || {
        cluster.code(&format!(
            "/dataNode/decommission?count=1&addr={}",
            node.addr()
        )) == 0
    });
    wait_for("a move", || progress()["RunningDps"] == json!([1]));
    assert_eq!(on_node(&cluster, "pauseDecommission", node), 0);
    assert_eq!(progress()["Status"], 2);
    assert_eq!(on_node(&cluster, "cancelDecommission", node), 0);
    assert_eq!(progress()["Status"], 7);
    let lacking = || cluster.ask("/dataPartition/diagnose")["LackReplicaDataPartitionIDs"].take();
    assert_eq!(lacking(), json!([1]));
    assert_eq!(
        cluster.code(&format!("/dataReplica/add?id=1&addr={}", node.addr())),
        0
    );
    wait_for("the repair", || {
        cluster.ask("/admin/getVol?name=vol1")["RwDpCnt"] == 3
    });
}

#[test]
fn a_node_outlives_its_drained_disk() {
    let mut cluster = Cluster::start(1);
    cluster.create_volume();
    let _spare = cluster.spare(cluster.site.datanode(4));
    let addr = cluster.datanodes[0].addr();
    let call = |name: &str| format!("/disk/{name}?addr={addr}&disk=disk");
    assert_eq!(
        cluster.ask(&call("queryDecommissionProgress"))["StatusMessage"],
        "Initial"
    );
    assert_eq!(cluster.code(&call("cancelDecommission")), 2);
    assert_eq!(cluster.code(&call("decommission")), 0);
    wait_for("the drain", || {
        cluster.ask(&format!("/dataNode/get?addr={addr}"))["DecommissionSuccessDisk"][0] == "disk"
    });

    fs::create_dir(cluster.datanodes[0].path("other")).unwrap();
    cluster.datanodes[0].config["disks"] = json!(["other:0"]);
    cluster.datanodes[0].restart();
    let record = || cluster.ask(&format!("/dataNode/get?addr={addr}"));
    wait_for("the new disk", || record()["AllDisks"] == json!(["other"]));
    assert_eq!(
        (&record()["LostDisks"], &record()["DecommissionedDisk"]),
        (&json!([]), &json!(["disk"]))
    );
    assert_eq!(cluster.code(&call("recommission")), 0);
    assert!(record()["DecommissionedDisk"].is_null());
}

#[test]
fn a_metanode_drain_reports_success_before_it_is_done() {
    let cluster = Cluster::start(1);
    cluster.create_volume();
    let call = |name: &str| {
        format!(
            "/metaNode/{name}?addr={}&count=2",
            cluster.metanodes[0].addr()
        )
    };
    assert_eq!(cluster.code(&call("decommission")), 1);
    let spare = cluster.spare(cluster.site.metanode(4));
    assert_eq!(cluster.code(&call("decommission")), 0);
    assert_eq!(
        cluster.ask(&call("get"))["PersistenceMetaPartitions"],
        json!([3])
    );
    assert_eq!(cluster.code(&call("decommission")), 0);
    assert_eq!(cluster.code(&call("get")), 13);
    assert_eq!(
        spare.list("meta")[1..],
        ["partition_1", "partition_2", "partition_3"]
    );
    assert_eq!(cluster.metanodes[0].list("meta"), ["constcfg"]);
    wait_for("the repairs", || {
        cluster.ask("/metaPartition/diagnose")["BadMetaPartitionIDs"] == json!([])
    });
}
