//! Rebuilding replicas in place, and restoring masters.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::harness::{Cluster, Process, data, get, s3, wait_for};

fn replica(cluster: &Cluster, route: &str, id: u64, node: &Process) -> u64 {
    let (kind, verb) = route.split_once(' ').unwrap();
    cluster.code(&format!(
        "/{kind}Replica/{verb}?id={id}&addr={}",
        node.addr()
    ))
}

fn lacking(cluster: &Cluster, kind: &str) -> Value {
    let key = if kind == "data" {
        "LackReplicaDataPartitionIDs"
    } else {
        "LackReplicaMetaPartitionIDs"
    };
    cluster.ask(&format!("/{kind}Partition/diagnose"))[key].take()
}

fn repairs(cluster: &Cluster, kind: &str) -> Value {
    let key = if kind == "data" {
        "BadDataPartitionInfos"
    } else {
        "BadMetaPartitionIDs"
    };
    cluster.ask(&format!("/{kind}Partition/diagnose"))[key].take()
}

fn wait_until_whole(cluster: &Cluster, kind: &str) {
    wait_for("whole partitions", || {
        lacking(cluster, kind) == json!([]) && repairs(cluster, kind) == json!([])
    });
}

fn empty(node: &Process, dir: &str) {
    node.list(dir)
        .iter()
        .for_each(|name| fs::remove_dir_all(node.path(dir).join(name)).unwrap());
}

/// PUT writes `text` to a dozen objects, and GET expects it in them.
fn objects(cluster: &Cluster, gateway: &Process, method: &str, text: &str) {
    wait_for("the gateway", || get(&gateway.addr(), "/").0 == 403);
    let owner = cluster.user("team_a");
    let (body, expected) = if method == "PUT" {
        (text, "")
    } else {
        ("", text)
    };
    for key in 0..12 {
        assert_eq!(
            s3(gateway, &owner, method, &format!("/vol1/{key}"), body),
            (200, expected.to_owned())
        );
    }
}

#[test]
fn an_emptied_datanode_is_rebuilt_in_place() {
    let mut cluster = Cluster::start(1);
    fs::create_dir(cluster.datanodes[0].path("other")).unwrap();
    cluster.datanodes[0].config["disks"] = json!(["disk:0", "other:0"]);
    cluster.datanodes[0].restart();
    let query = format!("/dataNode/get?addr={}", cluster.datanodes[0].addr());
    wait_for("the second disk", || {
        cluster.ask(&query)["AllDisks"][1] == "other"
    });
    let id = cluster.ask(&query)["ID"].take();
    cluster.create_volume();
    let gateway = cluster.site.gateway().started();
    objects(&cluster, &gateway, "PUT", "old");

    empty(&cluster.datanodes[0], "other");
    objects(&cluster, &gateway, "GET", "old");
    objects(&cluster, &gateway, "PUT", "new");
    assert!(cluster.datanodes[0].is_running() && cluster.datanodes[0].list("other").is_empty());
    cluster.datanodes[0].restart();
    wait_for("one lacking replica", || {
        lacking(&cluster, "data") == json!([2])
    });

    cluster.datanodes[0] = cluster.site.datanode(1);
    cluster.datanodes[0].restart();
    wait_for("three lacking replicas", || {
        lacking(&cluster, "data") == json!([1, 2, 3])
    });
    assert_eq!(
        (&cluster.ask(&query)["ID"], &cluster.ask(&query)["IsActive"]),
        (&id, &json!(true))
    );
    objects(&cluster, &gateway, "GET", "new");
    let (node, peer) = (&cluster.datanodes[0], &cluster.datanodes[1]);
    assert!(node.list("disk").is_empty());
    assert_eq!(
        [1, 9].map(|id| replica(&cluster, "data delete", id, peer)),
        [1, 11]
    );
    assert_eq!(
        [1, 1, 2].map(|id| replica(&cluster, "data delete", id, node)),
        [0; 3]
    );
    assert_eq!(replica(&cluster, "data delete", 1, peer), 22);
    let reload = || cluster.code(&format!("/disk/reloadDisk?addr={}&disk=disk", node.addr()));
    assert_eq!((replica(&cluster, "data add", 1, node), reload()), (1, 1));
    assert_eq!(
        (replica(&cluster, "data delete", 3, node), reload()),
        (0, 0)
    );
    assert_eq!(
        replica(&cluster, "data add", 1, node),
        1,
        "the failed add has left its lock"
    );
    assert_eq!(
        cluster.code("/dataPartition/resetDecommissionStatus?id=1"),
        0
    );
    assert_eq!(
        [1, 1, 2, 3].map(|id| replica(&cluster, "data add", id, node)),
        [0, 1, 0, 0]
    );
    assert_eq!(node.list("disk").len(), 3);
    assert_ne!(repairs(&cluster, "data"), json!([]));
    wait_until_whole(&cluster, "data");
    assert_eq!(
        cluster.ask(&query)["PersistenceDataPartitions"],
        json!([1, 2, 3])
    );
    cluster.datanodes[1..].iter_mut().for_each(Process::kill);
    objects(&cluster, &gateway, "GET", "new");
}

#[test]
fn an_emptied_metanode_is_rebuilt_in_place() {
    let mut cluster = Cluster::start(1);
    cluster.create_volume();
    let query = format!("/metaNode/get?addr={}", cluster.metanodes[0].addr());
    let id = cluster.ask(&query)["ID"].take();
    cluster.metanodes[0] = cluster.site.metanode(1);
    cluster.metanodes[0].restart();
    wait_for("lacking replicas", || {
        lacking(&cluster, "meta") == json!([1, 2, 3])
    });
    assert_eq!(
        (&cluster.ask(&query)["ID"], &cluster.ask(&query)["IsActive"]),
        (&id, &json!(true))
    );
    let (node, peer) = (&cluster.metanodes[0], &cluster.metanodes[1]);
    assert_eq!(node.list("meta"), ["constcfg"]);
    assert_eq!(
        [1, 9].map(|id| replica(&cluster, "meta delete", id, peer)),
        [1, 10]
    );
    for id in 1..=3 {
        let calls = ["meta add", "meta delete", "meta delete", "meta add"];
        assert_eq!(
            calls.map(|route| replica(&cluster, route, id, node)),
            [1, 0, 1, 0]
        );
        assert_ne!(repairs(&cluster, "meta"), json!([]));
    }
    assert_eq!(node.list("meta").len(), 4);
    wait_until_whole(&cluster, "meta");
    cluster.metanodes[1..].iter_mut().for_each(Process::kill);
    wait_for("too few replicas", || {
        lacking(&cluster, "meta") == json!([1, 2, 3])
    });
    wait_for("the refusal", || {
        replica(&cluster, "meta delete", 1, &cluster.metanodes[1]) == 32
    });
}

/// Pairs of id and host.
fn peers(cluster: &Cluster, members: &[(u8, u8)]) -> Value {
    let peers = members
        .iter()
        .map(|&(id, host)| format!("{id}:{}:27010", cluster.site.ip(host)));
    json!(Vec::from_iter(peers).join(","))
}

/// The last of `members`, with empty directories.
fn new_master(cluster: &Cluster, members: &[(u8, u8)]) -> Process {
    let (id, host) = members[members.len() - 1];
    cluster
        .site
        .master(host)
        .with("id", json!(id.to_string()))
        .with("peers", peers(cluster, members))
}

fn wait_for_voters(cluster: &Cluster, members: &[(u8, u8)]) {
    wait_for("the voters", || {
        let voters = cluster.ask("/get/raftStatus")["Replicas"].take();
        let active = members
            .iter()
            .all(|(id, _)| voters[id.to_string()]["Active"] == true);
        active && voters.as_object().unwrap().len() == members.len()
    });
}

fn join(cluster: &mut Cluster, members: &[(u8, u8)]) {
    let master = new_master(cluster, members).started();
    let id = members[members.len() - 1].0;
    wait_for("the new master", || {
        get(&master.addr(), "/admin/getIp").0 == 200
    });
    assert_eq!(
        cluster.code(&format!("/raftNode/add?id={id}&addr={}", master.addr())),
        0
    );
    cluster.masters.push(master);
    wait_for_voters(cluster, members);
}

#[test]
fn a_master_is_replaced_and_a_survivor_starts_anew() {
    let mut cluster = Cluster::start(3);
    cluster.lead_from(0);
    cluster.wait_until_writable();
    cluster.create_volume();
    let dead = cluster.masters.pop().unwrap().addr();
    assert_eq!(
        cluster.code(&format!("/raftNode/remove?id=3&addr={dead}")),
        0
    );
    join(&mut cluster, &[(1, 1), (2, 2), (4, 3)]);

    cluster.masters.truncate(1);
    let members = [(1, 1), (5, 2), (6, 3)];
    cluster.masters[0].config["peers"] = peers(&cluster, &members[..1]);
    cluster.masters[0].restart();
    wait_for_voters(&cluster, &members[..1]);
    join(&mut cluster, &members[..2]);
    join(&mut cluster, &members);

    // The newcomers have replayed the addition of 4, whose address is now that of 6.
    cluster.lead_from(2);
    wait_until_whole(&cluster, "data");
    assert_eq!(
        cluster.ask("/get/raftStatus")["Replicas"]["4"]["Active"],
        false
    );
    assert_eq!(
        cluster.code(&format!("/raftNode/remove?id=4&addr={dead}")),
        0
    );
    wait_for_voters(&cluster, &members);
    cluster.masters[0].kill();
    wait_for("the volume", || {
        data(&dead, "/admin/getVol?name=vol1")["RwDpCnt"] == 3
    });
}

#[test]
fn a_copy_of_an_idle_master_restores_an_older_state() {
    let mut cluster = Cluster::start(1);
    cluster.create_volume();
    let gateway = cluster.site.gateway().started();
    let spare = cluster.spare(cluster.site.datanode(4));
    objects(&cluster, &gateway, "PUT", "old");
    let (old, members) = (&cluster.masters[0], [(7, 1), (8, 2), (9, 3)]);
    let stamps = || {
        let files = ["store", "wal/1"].map(|dir| {
            old.list(dir)
                .into_iter()
                .map(move |name| old.path(dir).join(name))
        });
        Vec::from_iter(
            files
                .into_iter()
                .flatten()
                .map(|file| file.metadata().unwrap().modified().unwrap()),
        )
    };
    let (before, restored) = (stamps(), new_master(&cluster, &members[..1]));
    let copy = Command::new("cp")
        .arg("-r")
        .args([old.path("store"), old.path("wal"), restored.path("")])
        .status();
    thread::sleep(Duration::from_secs(2));
    assert!(copy.unwrap().success() && stamps() == before);

    // The nodes learn of members that the copy does not know.
    assert_eq!(
        [1, 2, 3].map(|id| replica(&cluster, "data add", id, &spare)),
        [0; 3]
    );
    wait_until_whole(&cluster, "data");
    cluster.masters[0] = restored;
    cluster.masters[0].restart();
    cluster.datanodes[1].restart();
    cluster.metanodes[1].restart();
    wait_for_voters(&cluster, &members[..1]);
    join(&mut cluster, &members[..2]);
    join(&mut cluster, &members);
    ["data", "meta"]
        .iter()
        .for_each(|kind| wait_until_whole(&cluster, kind));
    objects(&cluster, &gateway, "GET", "old");
    wait_for("the gateway's refresh", || {
        s3(&gateway, &cluster.user("team_a"), "PUT", "/vol1/0", "new").0 == 200
    });
    objects(&cluster, &gateway, "PUT", "new");
}
