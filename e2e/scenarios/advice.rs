//! Checks, advice and secrets, with facts from real hosts.

use std::fs;

use adm_rig::{cubefs, eventually};
use serde_json::{Value, json};

use crate::cli::{assert_mentions, instance, patience};
use crate::site::Site;

/// The host and the check of each error that `adm check` finds.
fn errors(site: &Site) -> Vec<String> {
    let output = site
        .adm
        .attempt(&["check", "-f", &site.folder])
        .unwrap_or_else(|failure| failure);
    let mut found: Vec<_> = output
        .lines()
        .filter_map(|line| line.split_once("]: ")?.0.split_once(": error["))
        .collect();
    found.dedup();
    found
        .into_iter()
        .map(|(host, check)| format!("{host} {check}"))
        .collect()
}

#[test]
fn zones_and_an_advised_layout_give_a_cluster_with_no_hand_edit() {
    let mut site = Site::new(3);
    // The Cluster only says how to reach the test hosts, and which image they get.
    for (name, text) in &site.layout.files()[..2] {
        fs::write(format!("{}/{name}", site.folder), text).unwrap();
    }
    assert_mentions(
        &site.adm.run(&["advise", "layout", "-f", &site.folder]),
        &["layout.yaml", "9 instances"],
    );
    assert_eq!(errors(&site), [""; 0]);
    assert_mentions(
        &site.adm.run(&["advise", "config", "-f", &site.folder]),
        &["Nothing to recommend"],
    );
    site.serve();
    site.adm.wait();
    let volume = "/admin/createVol?name=photos&owner=me&capacity=10&zoneName=east";
    eventually("a volume", patience(), || {
        cubefs::get(site.master(), volume)
    });
    assert_mentions(
        &site.adm.run(&["status"]),
        &["Ready", "warning[root-disk]: h1, h2, h3"],
    );

    let before = site.runs();
    let rule = json!({"when": "config.totalMem > facts.memory / 2", "message": "over half of ${ facts.memory }"});
    let rule = json!({"apiVersion": "cubefs.adm/v1", "kind": "AdvisorRule", "metadata": {"name": "half"}, "spec": rule});
    fs::write(format!("{}/rule.yaml", site.folder), rule.to_string()).unwrap();
    site.adm.until("the rule", |status| {
        status["findings"]
            .to_string()
            .contains("breaks the rule half: over half of")
    });
    assert_mentions(
        &site.adm.run(&["validate", "-f", &site.folder]),
        &["not-evaluated"],
    );
    assert_eq!(site.runs(), before);
}

#[test]
fn a_failing_host_holds_only_its_own_instances() {
    let mut site = Site::new(4);
    site.layout.metanode["deploy"] =
        json!([{"hosts": ["h1", "h2", "h4"]}, {"host": "h3", "config": {"totalMem": "900TiB"}}]);
    site.layout.datanode["deploy"] = json!([
        {"host": "h1", "config": {"prof": 22}},
        {"host": "h2"},
        {"host": "h3", "disks": [{"path": "/data/disk1"}]},
    ]);
    site.host(2).sh("rmdir /data/disk0");
    site.host(3)
        .sh("mount -t tmpfs -o size=1g small /data/disk1");
    let block_h4 = |verb| {
        (1..=3).for_each(|peer| {
            drop(site.host(4).sh(&format!(
                "ip route {verb} blackhole {}",
                site.host(peer).ip()
            )))
        })
    };
    block_h4("add");
    site.save();
    assert_eq!(
        errors(&site),
        [
            "h1 ports",
            "h2 disk-exists",
            "h3 memory",
            "h3 disk-room",
            "h4 reach"
        ]
    );

    let operator = site.adm.serve(&site.folder);
    let held = |status: &Value| {
        let all = status["instances"].as_array().unwrap();
        let held = all
            .iter()
            .filter(|one| one["reason"] == "PreflightFailed")
            .count();
        (held, all.iter().filter(|one| one["ready"] == true).count())
    };
    site.adm
        .until("the rest to be ready", |status| held(status) == (5, 6));
    block_h4("del");
    site.host(2).sh("mkdir /data/disk0");
    let status = site.adm.until("what was mended to be ready", |status| {
        held(status) == (3, 8)
    });
    assert_mentions(
        instance(&status, "h3/lab-datanode-17310")["message"]
            .as_str()
            .unwrap(),
        &["1.0 GiB"],
    );
    drop(operator);
}

#[test]
fn a_secret_reaches_only_private_files_and_awkward_text_stays_text() {
    let mut site = Site::new(1);
    let keys = [
        "c2l4dGVlbiBieXRlcyBvciBtb3Jl",
        "YW5vdGhlciBrZXkgb2YgdGhhdCBzaXpl",
    ];
    let awkward = "it's \"$(touch /data/ran)\" `touch /data/ran`\n'; touch /data/ran; \\n %s & é";
    let home = "/var/lib/cubefs/lab/master-17010";
    site.layout = site.layout.clone().without_nodes();
    site.layout.master["config"] = json!({"masterServiceKey": {"fromFile": ".key"}, "note": awkward, "hushed": {"fromFile": ".text"}});
    fs::write(format!("{}/.text", site.folder), format!("{awkward}!")).unwrap();
    site.save();
    for key in keys {
        fs::write(format!("{}/.key", site.folder), format!("{key}\n")).unwrap();
        let shown = site.adm.run(&["plan", "-f", &site.folder]) + &site.apply().unwrap();
        site.host(1).restart_docker();
        site.apply().unwrap();
        let config: Value =
            serde_json::from_str(&site.host(1).sh(&format!("cat {home}/effective.json"))).unwrap();
        assert_eq!(
            json!([config["masterServiceKey"], config["note"], config["hushed"]]),
            json!([key, awkward, format!("{awkward}!")])
        );

        let commands = [
            &["status"][..],
            &["events"],
            &["history"],
            &["describe", "h1/lab-master-17010"],
            &["op", "list"],
        ];
        let answers: String = commands
            .iter()
            .map(|command| site.adm.json(command).to_string())
            .collect();
        let docker = site
            .host(1)
            .sh("docker inspect lab-master-17010; docker logs lab-master-17010 2>&1");
        assert!(![shown, answers, docker].concat().contains(key));
        let holders = format!(
            "grep -rl {key} /var/lib/cubefs {} | xargs stat -c %a",
            site.adm.state.display()
        );
        assert_eq!(site.host(1).sh(&holders), "600\n600");
    }
    assert_eq!(site.host(1).sh("find /data -name ran"), "");
}
