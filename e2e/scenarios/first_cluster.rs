//! From an empty folder to a cluster with data, and what must never happen to that data.

use adm_rig::{cubefs, eventually};
use serde_json::{Value, json};

use crate::cli::{assert_mentions, instance, patience, timed};
use crate::layout::on;
use crate::site::Site;

#[test]
fn a_folder_becomes_a_cluster_that_grows_heals_and_rolls() {
    let mut site = Site::new(5);
    site.serve();
    site.adm.until("an empty folder to be reported", |status| {
        status["diagnostics"][0]["code"] == "no-manifests"
    });

    site.edit(|layout| {
        layout.metanode["deploy"] = on(1..=4);
        layout.datanode["deploy"] = on(1..=4);
    });
    let is_ready = |status: &Value| status["ready"] == true;
    let status = timed("deploying", || {
        site.adm
            .until("the cluster, with no hint but the files", is_ready)
    });
    assert_eq!(status["instances"].as_array().unwrap().len(), 12);
    let cluster = cubefs::get(site.master(), "/admin/getCluster").unwrap();
    let count = |role: &str| cluster[role].as_array().unwrap().len();
    assert_eq!(
        ["MasterNodes", "MetaNodes", "DataNodes"].map(count),
        [3, 4, 4]
    );
    let objects = site.write_objects();

    let before = site.runs();
    site.edit(|layout| layout.datanode["deploy"] = on(1..=5));
    timed("adding a node", || site.adm.wait());
    assert_eq!(
        site.runs().changed_since(&before),
        ["h5/lab-datanode-17310"]
    );
    let fifth = site.node("dataNode", 5).unwrap();
    assert_eq!(fifth["IsActive"], true);

    let before = site.runs();
    site.host(2).sh("docker rm -f lab-datanode-17310");
    timed("replacing a container", || {
        eventually("the container to return", patience(), || {
            site.host(2).try_sh("docker top lab-datanode-17310")
        })
    });
    site.adm.wait();
    assert_eq!(
        site.runs().changed_since(&before),
        ["h2/lab-datanode-17310"]
    );

    let before = site.runs();
    site.edit(|layout| {
        for group in [
            &mut layout.master,
            &mut layout.metanode,
            &mut layout.datanode,
            &mut layout.objectnode,
        ] {
            group["config"]["logLevel"] = json!("info");
        }
    });
    timed("rolling", || site.adm.wait());
    assert_eq!(site.runs().changed_since(&before).len(), 13);
    assert_mentions(
        &site
            .host(4)
            .sh("cat /var/lib/cubefs/lab/datanode-17310/started.json"),
        &[r#""logLevel": "info""#],
    );
    objects.assert_intact();
    assert_eq!(
        site.lab
            .hosts()
            .iter()
            .map(|host| host.ssh_logins())
            .collect::<Vec<_>>(),
        [1; 5]
    );
}

#[test]
fn wiped_masters_expire_no_partition_with_or_without_an_operator() {
    let mut site = Site::new(3);
    site.deploy();
    let objects = site.write_objects();
    let partitions = site.partitions();
    assert!(partitions.len() >= 6, "{partitions:?}");

    site.kill_operator();
    let home = "/var/lib/cubefs/lab/master-17010";
    site.lab
        .hosts()
        .iter()
        .for_each(|host| host.suspend("lab-master-17010"));
    for host in site.lab.hosts() {
        host.sh(&format!(
            "cp -a {home} /data/backup; rm -rf {home}/store/* {home}/wal/*"
        ));
    }
    site.lab
        .hosts()
        .iter()
        .for_each(|host| host.restart_docker());
    let until_said = |site: &Site, name: &str, words: &str| {
        for host in site.lab.hosts() {
            eventually(words, patience(), || {
                host.try_sh(&format!("docker logs {name} 2>&1 | grep '{words}'"))
            });
        }
    };
    until_said(&site, "lab-master-17010", "adm: not starting");
    until_said(&site, "lab-metanode-17210", "adm: waiting for the masters");
    until_said(&site, "lab-datanode-17310", "adm: waiting for the masters");

    site.serve();
    assert_mentions(
        &site.adm.refused(&["wait"]),
        &["DirectoryLost", &format!("{home}/store"), "To go on"],
    );
    assert_eq!(site.adm.json(&["status"])["bootstrapping"], false);
    assert_eq!(site.partitions(), partitions);

    // Worse: someone starts an empty master by hand, and the nodes restart with nobody watching.
    site.kill_operator();
    let first = site.host(1);
    first.sh(&format!(
        "docker stop lab-master-17010; mkdir /data/empty
         sed -e 's|{home}|/data/empty|' -e 's|\"peers\": .*|\"peers\": \"1:{}\",|' {home}/config.json >/data/empty/config.json
         docker run -d --name by-hand --network host -v /data:/data --entrypoint /cfs/bin/cfs-server {} -f -c /data/empty/config.json",
        site.master(),
        site.image.name
    ));
    until_said(&site, "lab-metanode-17210", "the masters do not know");
    until_said(&site, "lab-datanode-17310", "the masters do not know");
    assert_eq!(site.partitions(), partitions);

    first.sh("docker rm -f by-hand");
    for host in site.lab.hosts() {
        host.sh(&format!(
            "docker stop lab-master-17010; cp -a /data/backup/store /data/backup/wal {home}/"
        ));
    }
    site.serve();
    site.adm.until("the restored cluster", |status| {
        status["operatorRunning"] == true && status["ready"] == true
    });
    site.adm.wait();
    objects.assert_intact();
    assert_eq!(site.partitions(), partitions);
}

#[test]
fn a_cluster_with_data_follows_no_unasked_removal_and_no_broken_folder() {
    let mut site = Site::new(4);
    site.deploy();
    let objects = site.write_objects();
    site.edit(|layout| layout.datanode["deploy"] = on(1..=4));
    site.adm.wait();
    let (good, before) = (site.layout.clone(), site.runs());

    site.edit(|layout| layout.datanode["deploy"] = on(2..=4));
    assert_mentions(
        &site.adm.refused(&["wait"]),
        &["AwaitingApproval", "h1/lab-datanode-17310"],
    );
    assert_eq!(
        instance(&site.adm.json(&["status"]), "h1/lab-datanode-17310")["ready"],
        true
    );

    site.layout = good.clone();
    site.edit(|layout| layout.master["deploy"] = on([1, 2, 4]));
    assert_mentions(
        &site.adm.refused(&["wait"]),
        &["AwaitingApproval", "h3/lab-master-17010"],
    );

    site.layout = good.clone();
    site.edit(|layout| layout.name = "renamed");
    assert_mentions(&site.adm.refused(&["wait"]), &["from lab to renamed"]);

    site.edit(|layout| *layout = good);
    site.adm.wait();
    assert_eq!(site.runs(), before);

    std::fs::write(
        format!("{}/datanode.yaml", site.folder),
        "kind: [DataNode\n",
    )
    .unwrap();
    assert_mentions(&site.adm.refused(&["wait"]), &["datanode.yaml:"]);
    site.host(4).sh("docker rm -f lab-datanode-17310");
    eventually("the last good revision", patience(), || {
        site.host(4).try_sh("docker top lab-datanode-17310")
    });

    site.save();
    site.adm.wait();
    assert_eq!(
        site.runs().changed_since(&before),
        ["h4/lab-datanode-17310"]
    );
    objects.assert_intact();
}
