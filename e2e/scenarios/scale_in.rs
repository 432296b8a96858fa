//! Nodes, disks and masters leave a cluster under load.

use adm_rig::{cubefs, eventually};
use serde_json::{Value, json};

use crate::cli::{assert_mentions, instance, patience, timed};
use crate::layout::on;
use crate::site::Site;

/// Approves the plan that `adm plan` shows, and gives it.
fn approve(site: &Site) -> Value {
    let plan = site.adm.json(&["plan", "-f", &site.folder]);
    site.adm.run(&["approve", plan["id"].as_str().unwrap()]);
    plan
}

fn until_draining(site: &Site, label: &str) {
    let is_drain = |step: &Value| {
        step["instance"] == label && step["action"] == "drain" && step["state"] == "Active"
    };
    site.adm.until("the drain to begin", |status| {
        status["operations"]
            .as_array()
            .unwrap()
            .iter()
            .any(|one| one["steps"].as_array().unwrap().iter().any(is_drain))
    });
}

#[test]
fn a_datanode_and_a_metanode_are_drained_across_a_kill_and_their_files_kept_until_purged() {
    let mut site = Site::new(4);
    site.deploy();
    let (objects, before) = (site.write_objects(), site.runs());
    let writer = objects.keep_writing();

    site.edit(|layout| layout.datanode["deploy"] = on([1, 2]));
    assert_mentions(
        &site.adm.refused(&["wait"]),
        &["NoRoom", "2 stay - 2 that have one = 0 < 1"],
    );
    site.edit(|layout| {
        (layout.datanode["deploy"], layout.metanode["deploy"]) = (on([1, 2, 4]), on([1, 2, 4]))
    });
    site.adm
        .until("the new nodes, and the old ones to be held", |status| {
            ["lab-datanode-17310", "lab-metanode-17210"]
                .into_iter()
                .all(|name| {
                    let [old, new] =
                        ["h3", "h4"].map(|host| instance(status, &format!("{host}/{name}")));
                    old["reason"] == "AwaitingApproval" && new["ready"] == true
                })
        });
    assert_mentions(
        &site.adm.refused(&["approve", "0123456789ab"]),
        &["not the id"],
    );
    let plan = approve(&site);
    let moves = |step: &Value| {
        step["moves"]["partitions"].as_u64() >= Some(3)
            && step["moves"]["roomLeft"].as_i64() > Some(0)
    };
    assert_eq!(
        plan["steps"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|step| moves(step))
            .count(),
        2,
        "{plan:#}"
    );

    until_draining(&site, "h3/lab-datanode-17310");
    site.kill_operator();
    site.serve();
    timed("draining two nodes", || site.adm.wait());
    let names = [
        "h3/lab-datanode-17310",
        "h3/lab-metanode-17210",
        "h4/lab-datanode-17310",
        "h4/lab-metanode-17210",
    ];
    assert_eq!(site.runs().changed_since(&before), names);
    for kind in ["dataNode", "metaNode"] {
        assert_mentions(&site.node(kind, 3).unwrap_err(), &["node not exists"]);
    }
    assert_mentions(&site.host(3).sh("cat /data/disk0/ADM-MARK"), &["removed="]);

    assert_mentions(
        &site.adm.refused(&["purge", "h4/lab-datanode-17310"]),
        &["only what has been removed"],
    );
    site.adm.run(&["purge", "h3/lab-datanode-17310"]);
    assert_eq!(
        site.host(3).sh("ls -A /data/disk0; ls /var/lib/cubefs/lab"),
        "ADM-LEASE\nmaster-17010\nmetanode-17210"
    );
    site.edit(|layout| layout.metanode["deploy"] = on(1..=4));
    site.adm.wait();
    site.adm.run(&["purge", "--all"]);
    assert_eq!(
        site.host(3).sh("find /var/lib/cubefs -name '.adm-aside-*'"),
        ""
    );
    site.adm.wait();

    // Were the new replicas empty, this would leave none to read from.
    site.kill_operator();
    site.host(1)
        .sh("docker stop lab-datanode-17310 lab-metanode-17210");
    writer.assert_nothing_lost();
    objects.assert_intact();
}

#[test]
fn a_disk_is_added_and_another_drained_and_a_drain_is_cancelled() {
    let mut site = Site::new(4);
    site.deploy();
    let writer = site.write_objects().keep_writing();
    let with_disks = |disks: &[&str]| {
        let disks: Vec<_> = disks.iter().map(|path| json!({"path": path})).collect();
        json!([{"hosts": ["h1", "h2", "h4"]}, {"host": "h3", "disks": disks}])
    };
    site.edit(|layout| layout.datanode["deploy"] = with_disks(&["/data/disk1"]));
    assert_mentions(
        &site.adm.refused(&["wait"]),
        &["FixedChangeHeld", "then add the new disk"],
    );
    site.edit(|layout| layout.datanode["deploy"] = with_disks(&["/data/disk0", "/data/disk1"]));
    site.adm.wait();

    site.edit(|layout| layout.datanode["deploy"] = with_disks(&["/data/disk1"]));
    approve(&site);
    site.adm.wait();
    eventually("the masters to see one disk", patience(), || {
        let disks = site.node("dataNode", 3)?["AllDisks"].take();
        (disks == json!(["/data/disk1"]))
            .then_some(())
            .ok_or(disks.to_string())
    });
    assert_eq!(
        site.host(3)
            .sh("ls /data/disk0 | grep -c ^datapartition || true"),
        "0"
    );
    assert_eq!(
        site.adm.json(&["status"])["removed"][0]["paths"],
        json!(["/data/disk0"])
    );

    // More partitions than one batch moves.
    cubefs::get(
        site.master(),
        "/admin/createVol?name=wide&owner=rig&capacity=10&zoneName=east&dpCount=20",
    )
    .unwrap();
    let (staying, before) = (site.layout.clone(), site.runs());
    site.edit(|layout| layout.datanode["deploy"][0]["hosts"] = json!(["h1", "h4"]));
    approve(&site);
    until_draining(&site, "h2/lab-datanode-17310");
    site.edit(|layout| *layout = staying);
    site.adm.wait();
    assert_eq!(site.runs(), before);
    let node = site.node("dataNode", 2).unwrap();
    assert!(
        node["ToBeOffline"] == false && node["PersistenceDataPartitions"][0].is_u64(),
        "{node}"
    );
    assert_mentions(&site.adm.run(&["op", "list"]), &["Cancelled"]);
    writer.assert_nothing_lost();
}

#[test]
fn three_masters_become_five_and_then_three_with_one_restart_of_each_other_instance() {
    let mut site = Site::new(5);
    site.layout.allows_downtime = true;
    site.deploy();
    let writer = site.write_objects().keep_writing();
    let voters = |site: &Site| {
        let status = cubefs::get((site.host(3).ip(), 17010).into(), "/get/raftStatus").unwrap();
        status["Replicas"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
    };
    let restarts = |site: &Site| {
        let events = site.adm.json(&["events", "node-"])["events"].take();
        let restarts = events
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["action"] == "restart");
        let mut subjects: Vec<_> = restarts.map(|event| event["subject"].to_string()).collect();
        subjects.sort();
        subjects
            .chunk_by(PartialEq::eq)
            .map(<[_]>::len)
            .collect::<Vec<_>>()
    };

    site.edit(|layout| layout.master["deploy"] = on(1..=5));
    timed("going to five masters", || site.adm.wait());
    assert_eq!(voters(&site), ["1", "2", "3", "4", "5"]);
    assert_eq!(restarts(&site), [1; 7]);

    site.edit(|layout| layout.master["deploy"] = on(3..=5));
    assert_mentions(
        &site.adm.refused(&["wait"]),
        &["AwaitingApproval", "adm approve"],
    );
    approve(&site);
    timed("going to three masters", || site.adm.wait());
    assert_eq!(voters(&site), ["3", "4", "5"]);
    assert_eq!(restarts(&site), [2; 7]);
    assert_eq!(
        site.runs()
            .0
            .keys()
            .filter(|label| label.contains("master"))
            .count(),
        3
    );
    writer.assert_nothing_lost();
}
