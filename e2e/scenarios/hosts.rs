//! Hosts that are not trusted, or do not answer.

use adm_rig::eventually;
use serde_json::json;

use crate::cli::{assert_mentions, instance, patience};
use crate::site::Site;

#[test]
fn an_unknown_host_key_is_refused_until_new_ones_are_accepted() {
    let mut site = Site::new(1);
    site.layout = site.layout.clone().without_nodes();
    let known = site.lab.dir().join("empty_known_hosts");
    site.edit(|layout| layout.cluster["ssh"]["knownHostsFile"] = json!(known));
    assert_mentions(
        &site.apply().unwrap_err(),
        &["HostUnreachable", "acceptNewHostKeys"],
    );
    assert_eq!(site.host(1).ssh_logins(), 0);

    site.edit(|layout| layout.cluster["ssh"]["acceptNewHostKeys"] = json!(true));
    site.apply().unwrap();
    assert_mentions(
        &std::fs::read_to_string(known).unwrap(),
        &[&site.host(1).ip().to_string()],
    );

    let copy = site.lab.dir().join("same key");
    std::fs::copy(site.lab.key_file(), &copy).unwrap();
    site.edit(|layout| layout.cluster["ssh"]["keyFile"] = json!(copy));
    assert_mentions(
        &site.adm.run(&["check", "-f", &site.folder]),
        &["Checked 1 host:"],
    );
}

#[test]
fn a_silent_host_holds_back_its_peers_restarts_and_nobodys_repairs() {
    let mut site = Site::new(3);
    site.layout.allows_downtime = true;
    site.deploy();
    let objects = site.write_objects();
    let before = site.runs();

    site.host(3).cut_off();
    site.edit(|layout| layout.datanode["config"]["logLevel"] = json!("info"));
    site.adm
        .until_reason("h3/lab-master-17010", "HostUnreachable");
    let waiting = site.adm.until_reason("h1/lab-datanode-17310", "PeerDown");
    assert_mentions(
        waiting["message"].as_str().unwrap(),
        &["h3/lab-datanode-17310"],
    );
    site.host(1).sh("docker rm -f lab-objectnode-17410");
    eventually("a repair", patience(), || {
        site.host(1).try_sh("docker top lab-objectnode-17410")
    });
    assert_eq!(
        instance(&site.adm.json(&["status"]), "h3/lab-datanode-17310")["ready"],
        false
    );
    assert_eq!(
        site.runs().changed_since(&before),
        ["h1/lab-objectnode-17410"]
    );

    site.host(3).reconnect();
    site.adm.wait();
    assert_eq!(site.runs().changed_since(&before).len(), 4);
    objects.assert_intact();
}
