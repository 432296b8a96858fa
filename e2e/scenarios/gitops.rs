//! A push changes the cluster, and nothing that goes wrong in Git takes anything from it.

use adm_rig::{Repository, eventually};
use serde_json::json;

use crate::cli::{assert_mentions, patience, timeout};
use crate::layout::on;
use crate::site::Site;

const GATEWAY: &str = "lab-objectnode-17410";
const SECOND_GATEWAY: &str = "h2/lab-objectnode-17410";

fn publish(site: &Site, repository: &Repository, subject: &str) -> String {
    site.layout
        .files()
        .iter()
        .for_each(|(name, text)| repository.write(&format!("prod/{name}"), text));
    repository.publish(subject)
}

#[test]
fn a_push_changes_the_cluster_and_no_fault_deletes_anything() {
    let mut site = Site::new(3);
    let repository = Repository::new(site.lab.dir());
    let url = format!("file://{}", repository.url());
    // Only `adm wait` fetches, and the hosts cannot be reached without a file of the commit in force.
    let source = ["--git", &url, "--path", "prod", "--interval", "1h"];
    repository.write(
        "known_hosts",
        std::fs::read(site.lab.known_hosts_file()).unwrap(),
    );
    site.layout.cluster["ssh"]["knownHostsFile"] = json!("../known_hosts");
    site.layout.cluster["prune"] = json!({"limit": 9});
    let first = publish(&site, &repository, "Begin");
    site.serve_from(&source);
    site.adm.wait();
    let (objects, before) = (site.write_objects(), site.runs());

    site.layout.objectnode["deploy"] = on([1, 2]);
    let second = publish(&site, &repository, "Add a gateway");
    site.adm.wait();
    assert_eq!(site.runs().changed_since(&before), [SECOND_GATEWAY]);

    let before = site.runs();
    repository.write("prod/objectnode.yaml", "{");
    repository.publish("Break it");
    assert_mentions(&site.adm.refused(&["wait"]), &["objectnode.yaml"]);
    repository.git(&["rm", "-r", "."]);
    repository.publish("Remove everything");
    assert_mentions(&site.adm.refused(&["wait"]), &["no folder `prod`"]);
    repository.rewind(&first);
    assert_mentions(&site.adm.refused(&["wait"]), &["force-push", "adm approve"]);
    repository.take_offline();
    assert_mentions(&site.adm.refused(&["wait"]), &["cannot fetch"]);
    assert_eq!(site.runs(), before);

    // A new operator, with no Git, makes again what only the commit in force has.
    site.kill_operator();
    site.host(2).sh(&format!("docker rm -f {GATEWAY}"));
    site.serve_from(&source);
    eventually("the gateway is back", patience(), || {
        site.runs()
            .0
            .remove(SECOND_GATEWAY)
            .ok_or("it is not".into())
    });
    let status = site.adm.json(&["status"]);
    assert_eq!(status["source"]["applied"]["commit"], second);

    repository.bring_back();
    site.adm.run(&["approve", status["plan"].as_str().unwrap()]);
    site.adm.wait();
    assert_eq!(site.runs().changed_since(&before), [SECOND_GATEWAY]);
    assert!(!site.runs().0.contains_key(SECOND_GATEWAY));

    // `apply` passes through the same gate.
    site.layout.objectnode["deploy"] = on([1]);
    site.layout.cluster["rollout"] = json!({"approval": "manual"});
    publish(&site, &repository, "Ask first");
    site.adm.wait();
    site.kill_operator();
    site.layout.objectnode["deploy"] = on([1, 2]);
    publish(&site, &repository, "Add it again");
    let (folder, timeout) = (repository.clone.join("prod"), timeout());
    let apply = ["apply", "-f", folder.to_str().unwrap(), &timeout];
    assert_mentions(
        &site.adm.refused(&apply),
        &["approval: manual", "adm approve"],
    );
    site.adm.run(&[&apply[..], &["--yes"]].concat());
    assert!(site.runs().0.contains_key(SECOND_GATEWAY));
    objects.assert_intact();
}
