//! Whatever is done to a container behind adm's back is put right, and what cannot be is explained.

use std::thread::sleep;
use std::time::Duration;

use adm_rig::eventually;
use serde_json::json;

use crate::cli::{assert_mentions, instance, patience};
use crate::site::Site;

const NAME: &str = "lab-datanode-17310";
const LABEL: &str = "h2/lab-datanode-17310";
const HOME: &str = "/var/lib/cubefs/lab/datanode-17310";

#[test]
fn altered_containers_and_files_are_put_right() {
    let mut site = Site::new(3);
    site.layout.allows_downtime = true;
    site.deploy();
    let (objects, host) = (site.write_objects(), site.host(2));
    host.sh(&format!(
        "docker create --name bystander {} /bin/sh",
        site.image.name
    ));

    let format = "{{.State.Status}} {{.HostConfig.RestartPolicy.Name}} {{.HostConfig.CpuQuota}}";
    let state = format!(
        "docker inspect --format '{format}' {NAME}; cat {HOME}/config.json {HOME}/started.json"
    );
    let healthy = host.sh(&state);
    let edit = format!("sed -i 's/\"role\"/\"logLevel\": \"debug\", &/' {HOME}/config.json");
    let mishaps = [
        (format!("docker stop {NAME}"), true),
        (format!("docker pause {NAME}"), false),
        (format!("docker rename {NAME} other"), false),
        (format!("docker update --restart no {NAME}"), false),
        (format!("docker update --cpu-quota 90000 {NAME}"), true),
        (edit.clone(), false),
        (format!("rm {HOME}/config.json"), false),
        (format!("{edit}; docker restart {NAME} || true"), true),
    ];
    for (mishap, restarts) in mishaps {
        let before = site.runs();
        host.sh(&mishap);
        site.adm.wait();
        assert_eq!(host.sh(&state), healthy, "after `{mishap}`");
        assert_eq!(
            site.runs().changed_since(&before),
            Vec::from_iter(restarts.then_some(LABEL)),
            "after `{mishap}`"
        );
    }
    objects.assert_intact();
}

#[test]
fn a_disk_that_is_gone_is_masked_until_it_is_back() {
    let mut site = Site::new(3);
    site.layout.datanode["disks"] = json!([{"path": "/data/disk0"}, {"path": "/data/disk1"}]);
    site.deploy();
    let (objects, host) = (site.write_objects(), site.host(2));
    let partitions = site.partitions();

    host.suspend(NAME);
    host.sh(&format!(
        "mv /data/disk1 /data/unplugged; docker rm -f {NAME}"
    ));
    site.adm.wait();
    let degraded = instance(&site.adm.json(&["status"]), LABEL).clone();
    assert_mentions(
        &degraded["warnings"].to_string(),
        &["/data/disk1", "masked"],
    );
    assert_eq!(
        host.sh("ls -A /data/disk1"),
        "",
        "it wrote where the disk should be"
    );
    objects.assert_intact();

    host.sh("rmdir /data/disk1; mv /data/unplugged /data/disk1");
    site.adm.wait();
    assert_eq!(host.sh(&format!("cat {HOME}/masked")), "");
    assert_eq!(site.partitions(), partitions);
    objects.assert_intact();
}

#[test]
fn a_crash_loop_shows_the_servers_own_words_and_ends_with_its_cause() {
    let mut site = Site::new(1);
    site.layout = site.layout.clone().without_nodes();
    let enough = site.layout.cluster["openFiles"].clone();
    site.edit(|layout| layout.cluster["openFiles"] = json!(1024));
    site.serve();
    assert_mentions(
        &site.adm.refused(&["wait"]),
        &["CrashLoop", "operation not permitted"],
    );
    assert_mentions(
        &site.adm.run(&["logs", "h1/lab-master-17010"]),
        &["operation not permitted"],
    );

    site.edit(|layout| layout.cluster["openFiles"] = enough);
    site.adm.wait();
    eventually("a log file", patience(), || {
        site.adm
            .attempt(&["logs", "lab-master-17010", "--file", "error"])
    });
    assert_mentions(
        &site.adm.run(&["describe", "h1/lab-master-17010"]),
        &["storeDir", "CrashLoop"],
    );
}

#[test]
fn a_quiet_host_reports_an_edited_file_and_stops_reporting_when_the_operator_has_gone() {
    let mut site = Site::new(3);
    site.deploy();
    let until_watchers = |site: &Site, count: &str| {
        eventually("the host's watchers", patience(), || {
            let found = site
                .host(2)
                .sh("grep -lsx 'sleep.4.' -a /proc/[0-9]*/cmdline | wc -l");
            if found.trim() == count {
                Ok(())
            } else {
                Err(found)
            }
        });
    };
    until_watchers(&site, "1");
    // By its second round, the survey that its first line calls for is over. The next is minutes away.
    sleep(Duration::from_secs(6));
    let config = site.host(2).sh(&format!("cat {HOME}/config.json"));
    site.host(2).sh(&format!("echo edited >{HOME}/config.json"));
    eventually("the config is put right", Duration::from_secs(90), || {
        let found = site.host(2).sh(&format!("cat {HOME}/config.json"));
        if found == config { Ok(()) } else { Err(found) }
    });
    site.kill_operator();
    until_watchers(&site, "0");
}
