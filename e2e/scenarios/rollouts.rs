//! Changes roll through under load, and stop at the first instance that breaks.

use adm_rig::{cubefs, eventually};
use serde_json::{Value, json};

use crate::cli::{assert_mentions, instance, patience};
use crate::layout::on;
use crate::site::Site;

/// The roles that an operation restarted, in order. No two restarts may overlap.
pub fn roles_in_turn(site: &Site, operation: &str) -> Vec<String> {
    let mut steps = site.adm.json(&["op", "show", operation])["steps"]
        .as_array()
        .unwrap()
        .clone();
    steps.retain(|step| step["action"] == "restart");
    steps.sort_by_key(|step| step["started"].as_u64());
    for pair in steps.windows(2) {
        assert!(
            pair[0]["finished"].as_u64().unwrap() <= pair[1]["started"].as_u64().unwrap(),
            "{pair:#?}"
        );
    }
    let mut roles: Vec<String> = steps
        .iter()
        .map(|step| step["key"]["role"].as_str().unwrap().into())
        .collect();
    roles.dedup();
    roles
}

#[test]
fn a_config_change_rolls_under_load_with_the_leader_last_and_can_be_paused() {
    let mut site = Site::new(3);
    site.layout.allows_downtime = true;
    site.deploy();
    let writer = site.write_objects().keep_writing();
    let leader = cubefs::get(site.master(), "/admin/getCluster").unwrap()["LeaderAddr"].take();
    let leader = site
        .lab
        .hosts()
        .iter()
        .find(|host| leader == format!("{}:17010", host.ip()))
        .unwrap()
        .name();

    let before = site.runs();
    site.edit(|layout| layout.master["config"]["logLevel"] = json!("info"));
    site.adm.wait();
    assert_eq!(
        site.runs().changed_since(&before),
        ["h1", "h2", "h3"].map(|host| format!("{host}/lab-master-17010"))
    );
    let events = site.adm.json(&["events", "master"])["events"].take();
    let steps = events
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["action"].is_string());
    let steps: Vec<_> = steps
        .map(|event| format!("{} {}", event["action"], event["subject"]).replace('"', ""))
        .collect();
    assert_eq!(
        steps[steps.len() - 2..],
        ["handover", "restart"].map(|what| format!("{what} {leader}/lab-master-17010"))
    );

    site.edit(|layout| {
        for group in [
            &mut layout.metanode,
            &mut layout.datanode,
            &mut layout.objectnode,
        ] {
            group["config"]["logLevel"] = json!("info");
        }
    });
    site.adm
        .until("the rollout", |status| status["operations"][0]["id"] == 2);
    site.adm.run(&["op", "pause", "2"]);
    assert_mentions(&site.adm.refused(&["wait"]), &["Paused", "adm op resume 2"]);
    site.adm.run(&["op", "resume", "2"]);
    site.adm.wait();
    assert_eq!(
        roles_in_turn(&site, "2"),
        ["metanode", "datanode", "objectnode"]
    );

    let before = site.runs();
    site.adm.run(&["restart", "MetaNode/main"]);
    site.adm.wait();
    assert_eq!(
        site.runs().changed_since(&before),
        ["h1", "h2", "h3"].map(|host| format!("{host}/lab-metanode-17210"))
    );
    assert_mentions(
        &site.adm.run(&["op", "list"]),
        &["Rollout", "Restart", "3/3"],
    );
    writer.assert_nothing_lost();
}

#[test]
fn a_broken_image_stops_at_the_canary_which_is_rolled_back() {
    let mut site = Site::new(3);
    site.layout.allows_downtime = true;
    site.deploy();
    let writer = site.write_objects().keep_writing();
    let (good, before) = (site.layout.clone(), site.runs());

    site.edit(|layout| layout.cluster["image"] = json!("nowhere:v3.5.3"));
    assert_mentions(&site.adm.refused(&["wait"]), &["nowhere:v3.5.3"]);
    assert_eq!(site.runs(), before);

    site.layout = good;
    let broken = site.image.broken("adm-broken:v3.5.3");
    site.edit(|layout| layout.datanode["image"] = json!(broken.name));
    let stalled = site.adm.until("the canary to be back", |status| {
        let mut instances = status["instances"].as_array().unwrap().iter();
        status["stalled"] == true
            && status["revision"].as_u64() > Some(2)
            && instances.all(|one| one["ready"] == true)
    });
    assert_eq!(
        instance(&stalled, "h1/lab-datanode-17310")["reason"],
        "OperationFailed"
    );
    assert_mentions(
        &site.adm.run(&["explain", "DataNode/main"]),
        &["rolled back", "this build is broken", "Since"],
    );
    let [canary] = &site.runs().changed_since(&before)[..] else {
        panic!("more than the canary was touched")
    };
    assert_mentions(
        &site.adm.run(&["describe", canary]),
        &[&format!("Image: {}", site.image.name)],
    );

    let restored = site.runs();
    std::fs::rename(&site.folder, site.lab.dir().join("broken")).unwrap();
    site.adm.run(&["history", "1", "--to", &site.folder]);
    site.adm.wait();
    assert_eq!(site.runs(), restored);
    assert_mentions(
        &site.adm.run(&["history"]),
        &["datanode.yaml", "Rollout Failed"],
    );
    writer.assert_nothing_lost();
}

/// The partitions that the masters expect on a host's datanode.
fn partitions_of(site: &Site, host: usize) -> Vec<Value> {
    site.node("dataNode", host).unwrap()["PersistenceDataPartitions"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}

#[test]
fn two_nodesets_are_real_and_a_host_cut_off_in_mid_rollout_holds_back_all_that_share_with_it() {
    let mut site = Site::new(6);
    site.layout.allows_downtime = true;
    site.layout.nodeset_size = 3;
    site.layout.cluster["rollout"] = json!({"maxUnavailable": 2});
    (
        site.layout.metanode["deploy"],
        site.layout.datanode["deploy"],
    ) = (on(1..=6), on(1..=6));
    site.deploy();
    let zone = |site: &Site| {
        cubefs::get(site.master(), "/topo/get").map(|mut topology| topology["Zones"][0].take())
    };
    let hosts_in = |nodes: &Value| {
        let is_in = |number: &usize| {
            nodes
                .to_string()
                .contains(&format!("\"{}:", site.host(*number).ip()))
        };
        (1..=6).filter(is_in).collect::<Vec<_>>()
    };
    let sets = zone(&site).unwrap()["NodeSet"].take();
    let mut sets: Vec<_> = sets
        .as_object()
        .unwrap()
        .values()
        .map(|set| ["MetaNodes", "DataNodes"].map(|role| hosts_in(&set[role])))
        .collect();
    sets.sort();
    assert_eq!(sets, [[[1, 2, 3]; 2], [[4, 5, 6]; 2]]);

    let writer = site.write_objects().keep_writing();
    let lost = partitions_of(&site, 6);
    let sharing: Vec<_> = (1..=5)
        .filter(|host| {
            partitions_of(&site, *host)
                .iter()
                .any(|id| lost.contains(id))
        })
        .collect();
    assert_eq!(sharing, [4, 5]);
    let before = site.runs();
    site.edit(|layout| layout.datanode["config"]["logLevel"] = json!("info"));
    let canary = site.adm.until("the canary", |status| {
        status["operations"][0]["steps"][0]["state"] == "Active"
    });
    site.adm.run(&["op", "pause", "1"]);
    site.host(6).cut_off();
    site.adm.until("the first restart", |status| {
        status["operations"][0]["steps"][0]["state"] == "Done"
    });
    site.adm.run(&["op", "resume", "1"]);
    let canary = canary["operations"][0]["steps"][0]["instance"]
        .as_str()
        .unwrap();
    site.adm.until("the other nodeset", |status| {
        let datanode = |host| instance(status, &format!("h{host}/lab-datanode-17310"));
        (1..=3).all(|host| datanode(host)["reason"].is_null())
            && datanode(6)["reason"] == "HostUnreachable"
    });
    let waiting = ["h4/lab-datanode-17310", "h5/lab-datanode-17310"]
        .into_iter()
        .rfind(|label| *label != canary)
        .unwrap();
    site.adm.until_reason(waiting, "PeerDown");
    assert_mentions(
        &site.adm.run(&["explain", waiting]),
        &["h6/lab-datanode-17310", "bring h6 back", "adm override"],
    );
    assert_mentions(&site.adm.run(&["plan", "-f", &site.folder]), &["h6"]);
    let mut touched = site.runs().changed_since(&before);
    touched.retain(|label| label != canary || label.as_str() < "h4");
    assert_eq!(
        touched,
        ["h1", "h2", "h3"].map(|host| format!("{host}/lab-datanode-17310"))
    );

    site.host(6).reconnect();
    site.adm.wait();
    assert_eq!(site.runs().changed_since(&before).len(), 6);
    writer.assert_nothing_lost();

    site.edit(|layout| layout.zone_enabled = false);
    site.adm.wait();
    let leader = |site: &Site| {
        cubefs::get(site.master(), "/admin/getCluster").map(|mut it| it["LeaderAddr"].take())
    };
    let first = leader(&site).unwrap();
    let other = site
        .lab
        .hosts()
        .iter()
        .find(|host| first != format!("{}:17010", host.ip()))
        .unwrap()
        .ip();
    cubefs::get((other, 17010).into(), "/master/changeleader").unwrap();
    eventually(
        "the zone to be disabled under a new leader",
        patience(),
        || {
            let (leader, status) = (leader(&site)?, zone(&site)?["Status"].take());
            (leader != first && status == "unavailable")
                .then_some(())
                .ok_or(format!("{leader}: {status}"))
        },
    );
}
