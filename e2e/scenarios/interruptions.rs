//! Every step can be repeated or cut off.

use std::time::Duration;

use adm_rig::eventually;
use serde_json::{Value, json};

use crate::cli::{assert_mentions, patience};
use crate::site::Site;

/// Each instance's container and config file are what `adm render` says, and there is nothing else.
fn assert_as_rendered(site: &Site) {
    let rendered = site.adm.json(&["render", "-f", &site.folder]);
    let mut labels = Vec::new();
    for instance in rendered["instances"].as_array().unwrap() {
        let host = instance["host"].as_str().unwrap();
        let name = instance["name"].as_str().unwrap();
        let file = format!(
            "/var/lib/cubefs/{}/started.json",
            name.replacen('-', "/", 1)
        );
        let started = site
            .host(host[1..].parse().unwrap())
            .sh(&format!("cat {file}"));
        assert_eq!(
            serde_json::from_str::<Value>(&started).unwrap(),
            instance["config"]
        );
        labels.push(format!("{host}/{name}"));
    }
    labels.sort();
    assert_eq!(site.runs().0.into_keys().collect::<Vec<_>>(), labels);
    for host in site.lab.hosts() {
        assert_eq!(
            host.sh("find /data /var/lib/cubefs -name '.adm-aside-*'"),
            ""
        );
    }
}

#[test]
fn a_deployment_that_is_killed_again_and_again_ends_as_rendered_and_a_second_apply_changes_nothing()
{
    let mut site = Site::new(3);
    site.save();
    let moments = [
        "test -n \"$(docker images -q)\"",
        "find /var/lib/cubefs -name ADM-MARK | grep -q .",
        "docker inspect lab-datanode-17310",
    ];
    for moment in moments {
        site.serve();
        eventually(moment, patience(), || site.host(1).try_sh(moment));
        site.kill_operator();
    }
    assert_eq!(
        site.adm.json(&["status"])["ready"],
        false,
        "the deployment was over before the last kill"
    );
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5 {
        site.serve();
        std::thread::sleep(Duration::from_millis(random.u64(100..900)));
        site.kill_operator();
    }
    site.apply().unwrap();
    assert_as_rendered(&site);

    let before = site.runs();
    assert_mentions(&site.apply().unwrap(), &["Nothing was changed"]);
    assert_eq!(
        site.adm.json(&["plan", "-f", &site.folder])["steps"],
        json!([])
    );
    assert_eq!(site.runs(), before);
    assert_mentions(
        &site.adm.run(&["status"]),
        &["Ready", "No operator is running"],
    );

    site.serve();
    site.adm.wait();
    assert_mentions(
        &site.apply().unwrap_err(),
        &["an operator already holds the state"],
    );
}

#[test]
fn a_rollout_that_is_killed_resumes_and_a_power_cut_needs_no_operator() {
    let mut site = Site::new(3);
    site.layout.allows_downtime = true;
    site.deploy();
    let objects = site.write_objects();

    site.edit(|layout| layout.datanode["config"]["logLevel"] = json!("info"));
    site.adm.until("the rollout to begin", |status| {
        status["operations"][0]["steps"][0]["state"] == "Active"
    });
    site.kill_operator();
    site.serve();
    site.adm.wait();
    assert_as_rendered(&site);
    let operations = site.adm.json(&["get", "operations"])["operations"].take();
    assert_eq!(operations.as_array().unwrap().len(), 1, "{operations:#}");
    assert_eq!(operations[0]["state"], "Succeeded");

    site.kill_operator();
    let before = site.runs();
    site.lab
        .hosts()
        .iter()
        .for_each(|host| host.restart_docker());
    objects.assert_intact();
    assert_eq!(site.runs().changed_since(&before).len(), 10);
}
