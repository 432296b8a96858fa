//! Changing a running cluster's masters, zones, node sets and version.

use serde_json::{Value, json};

use crate::harness::{CREATE_VOLUME, Cluster, Process, Site, data, get, wait_for};

#[test]
fn masters_join_and_leave_until_a_restart_rereads_peers() {
    let mut cluster = Cluster::start(1);
    let voters = |cluster: &Cluster| {
        let replicas = cluster.ask("/get/raftStatus")["Replicas"].take();
        let active = replicas
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, voter)| voter["Active"] == true);
        active.map(|(id, _)| id.as_str()).collect::<String>()
    };
    for id in 2..=5 {
        cluster.site.masters = id;
        let master = cluster.site.master(id).started();
        wait_for("the new master", || {
            get(&master.addr(), "/topo/get").1 == "no leader\n"
        });
        assert_eq!(
            cluster.code(&format!("/raftNode/add?id={id}&addr={}", master.addr())),
            0
        );
        cluster.masters.push(master);
        wait_for("the new voter", || voters(&cluster) == "12345"[..id.into()]);
    }
    assert_eq!(
        cluster.ask("/admin/getCluster")["MasterNodes"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    // The first master's `peers` has only itself. The fifth then removes itself while it leads.
    cluster.lead_from(4);
    wait_for("the proxy", || {
        cluster.ask("/admin/getCluster")["LeaderAddr"] == cluster.masters[4].addr()
    });
    for (id, rest) in [(4, "1235"), (5, "123")] {
        let addr = cluster.masters[id - 1].addr();
        assert_eq!(
            cluster.code(&format!("/raftNode/remove?id={id}&addr={addr}")),
            0
        );
        wait_for("the removal", || {
            voters(&cluster) == rest && get(&addr, "/topo/get").1 == "no leader\n"
        });
    }
    // The third master's `peers` names exactly the voters that are left.
    let peers = cluster.masters[2].config["peers"].clone();
    let stale = std::mem::replace(&mut cluster.masters[0].config["peers"], peers.clone());
    cluster.masters[1].config["peers"] = peers;
    cluster.masters.iter_mut().for_each(Process::kill);
    cluster.masters[..3].iter_mut().for_each(Process::restart);
    wait_for("the rewritten list", || voters(&cluster) == "123");

    cluster.masters.iter_mut().for_each(Process::kill);
    cluster.masters[0].config["peers"] = stale;
    cluster.masters[0].restart();
    wait_for("the stale list", || voters(&cluster) == "1");
}

#[test]
fn a_new_leader_forgets_that_a_zone_was_disabled() {
    let cluster = Cluster::start(3);
    cluster.lead_from(0);
    cluster.wait_until_writable();
    assert_eq!(cluster.code("/zone/update?name=z1&enable=false"), 0);
    assert_eq!(cluster.ask("/zone/list")[0]["Status"], "unavailable");
    assert_eq!(cluster.code(CREATE_VOLUME), 1);
    cluster.lead_from(1);
    wait_for("the flag to go", || {
        cluster.ask("/topo/get")["Zones"][0]["Status"] == "available"
    });
}

#[test]
fn a_full_node_set_makes_the_next_node_open_another() {
    let cluster = Cluster::start(1);
    let addr = format!("{}:27310", cluster.site.ip(4));
    assert_eq!(
        cluster.code("/admin/updateNodeSetCapcity?zoneName=z1&id=1&count=3"),
        0
    );
    assert_eq!(
        cluster.code(&format!(
            "/dataNode/add?zoneName=z1&mediaType=1&addr={addr}"
        )),
        0
    );
    assert_eq!(cluster.ask("/nodeSet/list")[1]["DataNodeNum"], 1);
    let relocate = format!("/admin/updateNodeSetId?zoneName=z1&id=1&nodeType=2&addr={addr}");
    assert_eq!((cluster.code(&relocate), cluster.code(&relocate)), (0, 2));
    assert_eq!(cluster.ask("/nodeSet/list")[0]["DataNodeNum"], 4);
}

#[test]
fn a_node_starts_in_the_set_that_it_was_registered_in() {
    let cluster = Cluster::start(1);
    let (metanode, datanode) = (cluster.site.metanode(4), cluster.site.datanode(4));
    let add = |route: &str, addr: String, set: &Value| {
        cluster.code(&format!(
            "/{route}/add?zoneName=z1&mediaType=1&id={set}&addr={addr}"
        ))
    };
    let resize = |count: u8| {
        cluster.code(&format!(
            "/admin/updateNodeSetCapcity?zoneName=z1&id=1&count={count}"
        ))
    };
    assert_eq!(add("dataNode", datanode.addr(), &json!(99)), 1);
    assert_eq!((resize(2), resize(3)), (2, 0));
    assert_eq!(add("dataNode", datanode.addr(), &json!(0)), 0);
    let set = cluster.ask("/nodeSet/list")[1]["ID"].take();
    assert_eq!(resize(100), 0);
    assert_eq!(
        [
            add("metaNode", metanode.addr(), &set),
            add("metaNode", metanode.addr(), &set)
        ],
        [0, 1]
    );
    assert_eq!(add("dataNode", datanode.addr(), &set), 0);

    let (metanode, datanode) = (cluster.spare(metanode), cluster.spare(datanode));
    let members = cluster.ask("/topo/get")["Zones"][0]["NodeSet"][set.to_string()].take();
    assert_eq!(members["MetaNodes"][0]["Addr"], metanode.addr());
    assert_eq!(members["DataNodes"][0]["Addr"], datanode.addr());
}

#[test]
fn a_cluster_from_3_4_needs_a_media_type_before_3_5_metanodes_start() {
    let site = Site::new(1);
    let mut master = site.master(1).of_version("v3.4.0").started();
    let datanode = site.datanode(1).of_version("v3.4.0").started();
    let addr = master.addr();
    let media =
        || data(&addr, &format!("/dataNode/get?addr={}", datanode.addr()))["MediaType"].take();
    wait_for("the datanode", || media() == 0);
    assert_eq!(site.metanode(1).started().exit_code(), 1);

    let label = || data(&addr, "/admin/setNodeInfo?dataMediaType=1").is_string();
    let valid = || data(&addr, "/admin/getUpgradeCompatibleSettings")["DataMediaTypeVaild"].take();
    master = master.of_version("v3.5.3").started();
    wait_for("the new master", || valid() == false);
    assert!(!label());
    assert_eq!(site.metanode(1).started().exit_code(), 1);

    let _master = master.with("legacyDataMediaType", json!(1)).started();
    wait_for("the label", label);
    assert_eq!((valid(), media()), (json!(true), json!(1)));
    let metanode = site.metanode(1).started();
    wait_for("the metanode", || {
        get(&metanode.prof(), "/getPartitions").0 == 200
    });
}
