//! What a running cluster does that can mislead an operator or cost data.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{CREATE_VOLUME, Cluster, Process, Site, data, get, s3, wait_for};

fn datanode_record(cluster: &Cluster, index: usize) -> Value {
    let addr = cluster.datanodes[index].addr();
    cluster.ask(&format!("/dataNode/get?addr={addr}"))
}

fn partition_status(datanode: &Process, id: u64) -> Value {
    data(&datanode.prof(), &format!("/raftStatus?raftID={id}"))
}

#[test]
fn a_dead_node_stays_active_for_a_while() {
    let mut cluster = Cluster::start(1);
    cluster.datanodes[0].terminate();
    assert_eq!(cluster.datanodes[0].exit_code(), 0);
    let stale = datanode_record(&cluster, 0);
    assert_eq!(stale["IsActive"], true);
    wait_for("the timeout", || {
        datanode_record(&cluster, 0)["IsActive"] == false
    });
    cluster.datanodes[0].restart();
    cluster.wait_until_writable();
    let fresh = datanode_record(&cluster, 0);
    assert_eq!(fresh["ID"], stale["ID"]);
    assert!(fresh["ReportTime"].as_str() > stale["ReportTime"].as_str());
}

#[test]
fn a_new_leader_forgets_which_nodes_were_active() {
    let mut cluster = Cluster::start(3);
    cluster.lead_from(0);
    cluster.wait_until_writable();
    cluster.datanodes[0].kill();
    cluster.lead_from(1);
    cluster.lead_from(0);
    let record = datanode_record(&cluster, 0);
    assert_eq!(record["IsActive"], false);
    assert_eq!(record["ReportTime"], "0001-01-01T00:00:00Z");
    wait_for("the live nodes", || cluster.writable_nodes() == 5);
}

#[test]
fn only_raft_status_tells_which_masters_live() {
    let mut cluster = Cluster::start(3);
    cluster.lead_from(0);
    let before = cluster.ask("/get/raftStatus")["Replicas"].take();

    let stopping = Instant::now();
    cluster.masters[1].terminate();
    assert_eq!(cluster.masters[1].exit_code(), 0);
    assert!(stopping.elapsed() >= Duration::from_secs(2));
    wait_for("the master to be missed", || {
        cluster.ask("/get/raftStatus")["Replicas"]["2"]["Active"] == false
    });
    let after = cluster.ask("/get/raftStatus")["Replicas"].take();
    assert_eq!(after["1"]["LastActive"], before["1"]["LastActive"]);
    assert!(after["3"]["LastActive"].as_str() > before["3"]["LastActive"].as_str());
    let masters = cluster.ask("/admin/getCluster")["MasterNodes"].take();
    assert_eq!(masters[1]["Status"], true);
}

#[test]
fn state_outlives_the_leader_and_a_wiped_minority() {
    let mut cluster = Cluster::start(5);
    cluster.create_volume();
    cluster.lead_from(4);
    for master in &mut cluster.masters[3..] {
        master.kill();
    }
    let has_volume = |cluster: &Cluster| cluster.ask("/vol/list")[0]["Name"] == "vol1";
    wait_for("a new leader", || has_volume(&cluster));

    cluster.masters.iter_mut().for_each(Process::kill);
    fs::remove_dir_all(cluster.masters[0].path("store")).unwrap();
    cluster.masters.iter_mut().for_each(Process::restart);
    wait_for("a leader with the stored state", || has_volume(&cluster));
    cluster.lead_from(0);
    assert!(has_volume(&cluster));
}

#[test]
fn a_partition_needs_a_majority_and_a_restarted_replica_lags() {
    let mut cluster = Cluster::start(1);
    cluster.create_volume();
    assert_eq!(partition_status(&cluster.datanodes[0], 99)["Stopped"], true);
    cluster.datanodes[1].kill();
    let healthy = partition_status(&cluster.datanodes[0], 1);
    assert_ne!(healthy["Leader"], 0);
    cluster.datanodes[2].kill();
    assert_eq!(partition_status(&cluster.datanodes[0], 1)["Leader"], 0);

    cluster.datanodes[2].restart();
    let applied = || partition_status(&cluster.datanodes[2], 1)["Applied"].as_u64();
    let commit = healthy["Commit"].as_u64();
    wait_for("a lag", || applied().is_some_and(|n| Some(n) < commit));
    wait_for("the lag to end", || applied() == commit);
    assert_ne!(partition_status(&cluster.datanodes[0], 1)["Leader"], 0);
}

#[test]
fn wiped_masters_make_restarted_nodes_expire_their_data() {
    let mut cluster = Cluster::start(1);
    cluster.create_volume();
    let gateway = cluster.site.gateway().started();
    let owner = cluster.user("team_a");
    let object = |method, body| s3(&gateway, &owner, method, "/vol1/a/b", body);
    wait_for("the gateway", || get(&gateway.addr(), "/").0 == 403);
    assert!(get(&gateway.addr(), "/").1.contains("InvalidAccessKeyId"));
    assert_eq!(object("GET", "").0, 404);
    assert_eq!((object("PUT", "old").0, object("PUT", "new").0), (200, 200));
    cluster.datanodes.iter_mut().for_each(Process::restart);
    wait_for("the object", || {
        object("GET", "") == (200, "new".to_owned())
    });

    cluster.masters[0].kill();
    assert!(cluster.masters[0].path("store/CURRENT").exists());
    fs::remove_dir_all(cluster.masters[0].path("store")).unwrap();
    cluster.datanodes.iter_mut().for_each(Process::restart);
    cluster.metanodes.iter_mut().for_each(Process::restart);
    cluster.masters[0].restart();
    cluster.wait_until_writable();

    let expired = [1, 2, 3].map(|id| format!("expired_datapartition_{id}_128849018880"));
    assert_eq!(cluster.datanodes[0].list("disk"), expired);
    let expired = [1, 2, 3].map(|id| format!("expired_partition_{id}"));
    assert_eq!(cluster.metanodes[0].list("meta")[1..], expired);
    cluster.create_volume();
    assert!(
        s3(&gateway, &cluster.user("team_a"), "GET", "/vol1/a/b", "")
            .1
            .contains("NoSuchKey")
    );
}

#[test]
fn nodes_without_room_are_active_but_take_no_volume() {
    let site = Site::new(1);
    let master = site.master(1).with("singleNodeMode", json!(true)).started();
    let metanode = site.metanode(1).with("totalMem", json!("1073741824"));
    let datanode = site.datanode(1).with("disks", json!(["absent:0"]));
    let nodes = [metanode.started(), datanode.started()];
    for (route, node) in ["metaNode", "dataNode"].iter().zip(&nodes) {
        let target = format!("/{route}/get?addr={}", node.addr());
        let record = || data(&master.addr(), &target);
        wait_for("an active node", || record()["IsActive"] == true);
        assert_eq!(record()["IsWriteAble"], false);
    }
    assert_eq!(data(&nodes[1].prof(), "/disks")["disks"], json!([]));
    let (_, refusal) = get(&master.addr(), &format!("{CREATE_VOLUME}&replicaNum=1"));
    assert!(refusal.starts_with(r#"{"code":1,"#), "{refusal}");
}

#[test]
fn nodes_share_an_address_only_with_different_raft_ports_enabled() {
    for enabled in [true, false] {
        let site = Site::new(1);
        let master = site.master(1).with("singleNodeMode", json!(true));
        let master = master.with("raftPartitionCanUseDifferentPort", json!(enabled));
        let (master, _metanode) = (master.started(), site.metanode(1).started());
        let datanodes = [0, 1, 2].map(|offset| {
            let ports = ["listen", "prof", "raftHeartbeat", "raftReplica"];
            let mut node = site.datanode(1);
            for (key, port) in ports.iter().zip((27310 + offset..).step_by(10)) {
                node.config[key] = json!(port.to_string());
            }
            node.started()
        });
        wait_for("a volume", || {
            data(&master.addr(), CREATE_VOLUME).is_string()
        });
        let leader = partition_status(&datanodes[0], 1)["Leader"]
            .as_u64()
            .unwrap();
        assert_eq!(leader != 0, enabled);
    }
}
