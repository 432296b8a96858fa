//! The policy's node lists take a host out.

use std::fs;

use crate::cli::assert_mentions;
use crate::layout::on;
use crate::site::Site;

#[test]
fn an_excluded_host_is_drained_and_stays_out_until_it_is_allowed_again() {
    let mut site = Site::new(4);
    let policy = site
        .lab
        .dir()
        .join("policy.yaml")
        .to_str()
        .unwrap()
        .to_owned();
    fs::write(&policy, "nodes: {exclude: [h4]}").unwrap();
    site.edit(|layout| {
        layout.metanode["deploy"] = on(1..=4);
        layout.datanode["deploy"] = on(1..=4);
        layout.master["deploy"] = on([1]);
    });
    let operator = site
        .adm
        .serve_from(&["-f", &site.folder, "--policy", &policy]);
    site.adm.wait();
    assert_eq!(site.host(4).sh("docker ps -aq"), "");
    let objects = site.write_objects();

    fs::write(&policy, "nodes: {exclude: [h3]}").unwrap();
    let said = site.adm.run(&["admin", "refresh-nodes", "--force"]);
    let plan = site.adm.json(&["status"])["plan"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_mentions(&said, &["exclude h3", &format!("adm approve {plan}")]);
    site.adm
        .until_reason("h3/lab-datanode-17310", "AwaitingApproval");
    site.adm.run(&["approve", &plan]);
    drop(operator);
    site.serve();
    site.adm.until("h3 to be drained", |status| {
        status["ready"] == true && status["removed"][1].is_object()
    });
    assert_eq!(site.host(3).sh("docker ps -aq"), "");
    objects.assert_intact();
}
