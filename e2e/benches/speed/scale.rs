//! Large manifests, and many hosts.

use std::fs::{self, File};
use std::io::BufRead;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use adm_rig::{Image, eventually};
use serde_json::json;

use crate::cli::patience;
use crate::figures::{now, percentile, succeed, time};
use crate::site_with;

const ADM: &str = env!("CARGO_BIN_EXE_adm");
/// By then an operator has made its first connections, and its retries have slowed down.
const SETTLED: Duration = Duration::from_secs(30);

/// Ten instances a host, and three masters.
fn manifests(hosts: u32) -> String {
    let host = |number| {
        format!(
            "        - {{host: h{number}, hostname: {}}}\n",
            Ipv4Addr::from(0xc612_0000 + number)
        )
    };
    let rack = |rack| {
        format!(
            "    - name: rack{rack}\n      hosts:\n{}",
            String::from_iter((1..=4).map(|nth| host(4 * rack + nth)))
        )
    };
    let specs = [
        (
            "Zone",
            format!(
                "\n  nodesets:\n{}",
                String::from_iter((0..hosts / 4).map(rack))
            ),
        ),
        ("Master", "{deploy: [{hosts: [h1, h5, h9]}]}".into()),
        (
            "MetaNode",
            "{config: {totalMem: 8GiB}, deploy: [{selector: {}, replica: 4}]}".into(),
        ),
        (
            "DataNode",
            r#"{disks: [{path: "/data/disk${ replica }"}], deploy: [{selector: {}, replica: 4}]}"#
                .into(),
        ),
        (
            "ObjectNode",
            "{deploy: [{selector: {}, replica: 2}]}".into(),
        ),
    ];
    specs
        .map(|(kind, spec)| {
            format!("---\napiVersion: cubefs.adm/v1\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}\n")
        })
        .concat()
}

/// Seconds, and the peak of resident memory in MiB.
fn cost(command: &str, hosts: u32) -> (f64, f64) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("all.yaml"), manifests(hosts)).unwrap();
    let mut timed = Command::new("/usr/bin/time");
    timed
        .args(["-f", "%M", ADM])
        .args(command.split(' '))
        .arg("-f")
        .arg(folder.path());
    timed.env("ADM_STATE", folder.path().join("state"));
    let kibibytes: f64 = succeed(&mut timed).lines().last().unwrap().parse().unwrap();
    (
        percentile(50, (0..5).map(|_| time(|| succeed(&mut timed)))),
        kibibytes / 1024.0,
    )
}

pub fn large_manifests() {
    for command in ["validate", "plan --offline"] {
        let ((large, memory), (small, _)) = (cost(command, 1000), cost(command, 100));
        println!(
            "`{command}` of 1,000 hosts: {large:.2} s, {memory:.0} MiB; of 100 {small:.3} s, a factor of {:.1}",
            large / small
        );
    }
}

fn of_process(pid: u32, script: &str) -> f64 {
    let printed = Command::new("sh")
        .args(["-c", script, "sh", &pid.to_string()])
        .output()
        .unwrap()
        .stdout;
    String::from_utf8(printed).unwrap().trim().parse().unwrap()
}

/// Three hosts run a cluster, and answer under 197 more addresses. The gateways declared for those are suspended.
pub fn idle_operator() {
    let mut site = site_with(3, Image::stand_in());
    site.layout.cluster["ssh"]["acceptNewHostKeys"] = json!(true);
    let [a, b, c, _] = site.host(1).ip().octets();
    let alias = |number: u8| {
        let ip = Ipv4Addr::new(a, b, c, number);
        site.host(usize::from(number % 3) + 1)
            .sh(&format!("ip address add {ip}/24 dev eth0"));
        json!({"host": format!("alias{number}"), "hostname": ip})
    };
    let aliases: Vec<_> = (50..247).map(alias).collect();
    site.deploy();
    let zone = json!({"suspend": true, "nodesets": [{"name": "all", "hosts": aliases}]});
    let gateways = json!({"deploy": [{"selector": {"zone": "far"}}], "config": {"listen": 18410}});
    let manifests = [("Zone", zone), ("ObjectNode", gateways)].map(|(kind, spec)| {
        format!(
            "---\n{}\n",
            json!({"apiVersion": "cubefs.adm/v1", "kind": kind, "metadata": {"name": "far"}, "spec": spec})
        )
    });
    fs::write(format!("{}/far.yaml", site.folder), manifests.concat()).unwrap();

    watch(site.operator().pid());
    let noticed = time(|| {
        site.host(2).sh("mount -t tmpfs none /data/disk0");
        let began = now();
        while site.adm.json(&["status"])["instances"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| {
                it["alerts"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|alert| alert != "BadDisk")
            })
        {
            assert!(now() - began < 60.0, "the disk is not missed");
            sleep(Duration::from_millis(100));
        }
    });
    println!("A disk that is lost then is noticed in {noticed:.1} s");
}

/// An operator in a network of its own, where every address of the manifests refuses SSH.
pub fn hosts_that_refuse() {
    const ENTER: &str =
        r#"ip link set lo up && ip route add local 198.18.0.0/15 dev lo && exec "$@""#;
    let folder = tempfile::tempdir().unwrap();
    let [source, state, log] = ["manifests", "state", "log"].map(|name| folder.path().join(name));
    fs::create_dir(&source).unwrap();
    fs::write(source.join("all.yaml"), manifests(1000)).unwrap();
    let mut operator = Command::new("unshare")
        .args(["--net", "sh", "-c", ENTER, "sh", ADM, "serve", "-f"])
        .arg(source)
        .env("ADM_STATE", &state)
        .env("HOME", folder.path())
        .stdout(Stdio::null())
        .stderr(File::create(log).unwrap())
        .spawn()
        .unwrap();
    sleep(SETTLED);
    let written = || of_process(operator.id(), "awk '/^write_bytes/ {print $2}' /proc/$1/io");
    let before = written();
    let (share, memory) = use_of_machine(operator.id(), Duration::from_secs(60));
    let megabytes = (written() - before) / 1e6;

    let mut status = Command::new(ADM);
    status.arg("status").env("ADM_STATE", &state);
    let lines = status.output().unwrap().stdout.lines().count();
    let seconds = percentile(50, (0..5).map(|_| time(|| succeed(&mut status))));
    operator.kill().and_then(|()| operator.wait()).unwrap();
    println!(
        "1,000 hosts that refuse SSH: {share:.1}% of a core, {memory:.0} MiB, {megabytes:.2} MB written a minute"
    );
    println!("`adm status` of those: {seconds:.2} s, {lines} lines");
}

/// Over `watched`: the percentage of a core, child processes included, and the resident memory in MiB at its end.
fn use_of_machine(pid: u32, watched: Duration) -> (f64, f64) {
    let processor_time = || {
        of_process(
            pid,
            "awk -v hz=$(getconf CLK_TCK) '{print ($14 + $15 + $16 + $17) / hz}' /proc/$1/stat",
        )
    };
    let before = processor_time();
    sleep(watched);
    (
        100.0 * (processor_time() - before) / watched.as_secs_f64(),
        of_process(pid, "awk '/VmRSS/ {print $2 / 1024}' /proc/$1/status"),
    )
}

fn watch(pid: u32) {
    let connections = || {
        of_process(
            pid,
            "ss -Htnp state established dport = :22 | grep -c \"pid=$1,\"",
        )
    };
    eventually("200 connections", patience(), || {
        Some(connections())
            .filter(|count| *count >= 200.0)
            .ok_or("fewer".into())
    });
    sleep(SETTLED);
    // Long enough for a full resync.
    let (share, memory) = use_of_machine(pid, Duration::from_secs(300));
    println!(
        "Idle with {} SSH connections: {share:.1}% of a core, {memory:.0} MiB",
        connections()
    );
}
