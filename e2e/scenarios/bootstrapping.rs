//! Until its first volume, a cluster follows any edit; but it never takes what is not its own.

use adm_rig::cubefs;
use serde_json::json;

use crate::cli::assert_mentions;
use crate::layout::on;
use crate::site::Site;

#[test]
fn a_mistyped_address_and_a_late_name_are_put_right_by_forming_afresh() {
    let mut site = Site::new(3);
    let right = site.layout.clone();
    // An address on the lab's network that no host has.
    let [a, b, c, _] = site.host(3).ip().octets();
    site.edit(|layout| {
        layout.name = "early";
        layout.hosts[2]["ip"] = json!(format!("{a}.{b}.{c}.250"));
    });
    site.serve();
    site.adm.until("the reachable nodes", |status| {
        status["instances"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|one| one["ready"] == true)
            .count()
            >= 6
    });

    site.edit(|layout| *layout = right);
    site.adm.wait();
    assert_eq!(
        cubefs::get(site.master(), "/admin/getCluster").unwrap()["Name"],
        "lab"
    );
    assert_eq!(
        site.runs()
            .0
            .into_keys()
            .filter(|label| label.contains("/lab-"))
            .count(),
        site.runs().0.len()
    );
    assert_mentions(
        &site.host(1).sh("cat /data/disk0/.adm-aside-*/ADM-MARK"),
        &["role=datanode"],
    );
    site.write_objects().assert_intact();
}

#[test]
fn a_directory_that_is_someone_elses_is_not_touched() {
    let mut site = Site::new(1);
    site.layout = site.layout.clone().without_nodes();
    site.save();
    site.apply().unwrap();
    let before = site.runs();

    site.host(1).sh("echo mine >/data/disk0/thesis.txt");
    site.edit(|layout| layout.datanode["deploy"] = on([1]));
    assert_mentions(&site.apply().unwrap_err(), &["NotOurs", "thesis.txt"]);
    assert_eq!(site.host(1).sh("ls -A /data/disk0"), "thesis.txt");
    assert_eq!(site.runs(), before);
}
