//! How a start fails, and where it says why.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Process, SERVER, Site, data, get, wait_for};

#[track_caller]
fn assert_dies(process: &mut Process, code: i32, last_words: &str) {
    process.restart();
    assert_eq!(process.exit_code(), code);
    let output = process.log("output.log");
    assert!(output.contains(last_words), "{output}");
}

fn wait_until_ready(node: &Process) {
    wait_for("start-up to end", || get(&node.prof(), "/readyz").0 == 200);
}

#[test]
fn bad_settings_are_fatal() {
    let site = Site::new(1);
    let dies = |process: Process, key: &str, value: Value, code, last_words: &str| {
        assert_dies(&mut process.with(key, value), code, last_words);
    };
    dies(site.master(1), "listen", json!(27010), 1, "listen");
    dies(site.master(1), "id", json!(1), 1, "bad id");
    dies(site.master(1), "peers", json!("1:host"), 2, "panic");
    dies(site.metanode(1), "totalMem", json!(1 << 30), 1, "totalMem");
    let too_much = json!((1u64 << 60).to_string());
    dies(site.metanode(1), "totalMem", too_much, 1, "totalMem");
    dies(site.metanode(1), "masterAddr", json!("a:1"), 2, "panic");
    dies(site.datanode(1), "mediaType", json!("SSD"), 1, "mediaType");
    dies(
        site.datanode(1),
        "disks",
        json!(["disk"]),
        1,
        "PATH:RESERVE",
    );
    // The bind fails, so nothing is ever sent to this address.
    let foreign = json!("203.0.113.1");
    dies(site.master(1), "ip", foreign, 1, "cannot assign requested");
    assert_dies(&mut site.gateway(), 1, "no valid master");
}

#[test]
fn too_few_open_files_are_fatal_and_stderr_is_silent_unless_asked() {
    let site = Site::new(1);
    let master = site.master(1);
    let stderr_with = |flags: &[&str]| {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", r#"ulimit -n 4095 && exec "$@""#, "sh"])
            .arg(&*SERVER);
        let output = master.prepare(shell).args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    let cause = "failed to modify open files";
    assert!(stderr_with(&["-redirect-std=false"]).contains(cause));
    assert_eq!(master.log("output.log"), "");
    assert_eq!(stderr_with(&[]), "");
    assert!(master.log("output.log").contains(cause));
}

#[test]
fn a_busy_port_kills_a_node_but_leaves_a_master_up_and_deaf() {
    let site = Site::new(1);
    let mut master = site.master(1);
    let squatter = TcpListener::bind(master.addr()).unwrap();
    master.restart();
    wait_for("the start", || master.log("output.log").contains("success"));
    assert!(master.log("master_error.log").contains("already in use"));
    assert!(master.is_running());

    drop(squatter);
    master.restart();
    let _on_smux_port = TcpListener::bind(format!("{}:27810", site.ip(1))).unwrap();
    assert_dies(&mut site.datanode(1), 1, "27810: bind: address already");
}

#[test]
fn a_node_waits_for_its_masters_and_meanwhile_does_not_stop() {
    let site = Site::new(1);
    let mut node = site.metanode(1).started();
    let retries = |node: &Process| node.log("_error.log").matches("keep retry").count();
    wait_for("a first attempt", || retries(&node) > 0);
    node.terminate();
    let so_far = retries(&node);
    wait_for("more attempts", || retries(&node) > so_far + 1);
    assert_eq!(get(&node.prof(), "/getPartitions").0, 404);
    let _master = site.master(1).started();
    assert_eq!(node.exit_code(), 0);
}

#[test]
fn ports_are_fixed_and_only_a_metanode_may_change_its_zone() {
    let site = Site::new(1);
    let master = site.master(1).started();
    let (metanode, datanode) = (site.metanode(1).started(), site.datanode(1).started());
    wait_until_ready(&metanode);
    wait_until_ready(&datanode);

    let mut datanode = datanode.with("zoneName", json!("z2"));
    assert_dies(&mut datanode, 1, "zoneName not equalt old");
    let mut other_media = site.datanode(2).with("mediaType", json!(2));
    assert_dies(&mut other_media, 1, "zone mediaType");

    let metanode = metanode.with("zoneName", json!("z2")).started();
    let target = format!("/metaNode/get?addr={}", metanode.addr());
    wait_for("the move", || data(&master.addr(), &target)["Zone"] == "z2");
    let mut metanode = metanode.with("raftReplicaPort", json!("27241"));
    assert_dies(&mut metanode, 1, "constCfg check failed");
}

#[test]
fn an_lcnode_opens_its_ports_once_it_has_registered() {
    let site = Site::new(1);
    let free = |port: u16| TcpListener::bind(("0.0.0.0", port)).is_ok();
    let port = (27510..27610)
        .step_by(2)
        .find(|&port| free(port) && free(port + 1))
        .unwrap();
    let node = site
        .gateway()
        .with("role", json!("lcnode"))
        .with("listen", json!(port.to_string()))
        .started();
    let stop_scanner = || get(&format!("{}:{}", site.ip(1), port + 1), "/stopScanner");
    wait_for("two attempts", || {
        node.log("lcnode_error.log").lines().count() > 1
    });
    assert_eq!(stop_scanner().0, 0);
    let _master = site.master(1).started();
    wait_for("the start", || {
        stop_scanner() == (400, "invalid task id\n".to_owned())
    });
    assert!(TcpStream::connect(node.addr()).is_ok());
}
