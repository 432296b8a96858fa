//! Changes roll through one instance at a time, and stop at the first that breaks.

use adm_rig::cubefs;
use serde_json::json;

use crate::cli::assert_mentions;
use crate::site::Site;

#[test]
fn a_new_image_rolls_one_instance_at_a_time_with_the_leading_master_last() {
    let mut site = Site::new(3);
    site.deploy();
    let objects = site.write_objects();
    let leader = cubefs::get(site.master(), "/admin/getCluster").unwrap()["LeaderAddr"].take();
    let leads = |host: &&adm_rig::Host| leader == format!("{}:17010", host.ip());
    let leader = format!("{}/lab-master-17010", site.lab.hosts().iter().find(leads).unwrap().name());

    site.kill_operator();
    let next = site.image.variant("adm-next:v3.5.3");
    site.edit(|layout| layout.cluster["image"] = json!(next.name));
    assert_mentions(&site.adm.run(&["plan", "-f", &site.folder]), &["10 to restart", "+ (image): \"adm-next:v3.5.3\""]);
    site.apply().unwrap();

    let mut steps = site.adm.json(&["get", "operations"])["operations"][0]["steps"].as_array().unwrap().clone();
    steps.sort_by_key(|step| step["started"].as_u64());
    assert_eq!(steps.len(), 10);
    for pair in steps.windows(2) {
        assert!(pair[0]["finished"].as_u64().unwrap() <= pair[1]["started"].as_u64().unwrap(), "{pair:#?}");
    }
    assert_eq!(steps.iter().rfind(|step| step["key"]["role"] == "master").unwrap()["instance"], leader);
    for host in site.lab.hosts() {
        assert_eq!(host.sh("docker ps --all --format '{{.Image}}' | sort -u"), next.name);
    }
    objects.assert_intact();
}

#[test]
fn a_change_that_breaks_its_first_instance_goes_no_further_and_the_next_revision_overtakes_it() {
    let mut site = Site::new(3);
    site.deploy();
    let objects = site.write_objects();
    let (good, before) = (site.layout.clone(), site.runs());

    site.edit(|layout| layout.cluster["image"] = json!("nowhere:v3.5.3"));
    assert_mentions(&site.adm.refused(&["wait"]), &["nowhere:v3.5.3"]);
    assert_eq!(site.runs(), before);

    site.layout = good.clone();
    site.edit(|layout| layout.cluster["openFiles"] = json!(1024));
    assert_mentions(&site.adm.refused(&["wait"]), &["CrashLoop"]);
    let broken = site.runs().changed_since(&before);
    assert_eq!(broken.len(), 1, "{broken:?}");

    site.edit(|layout| *layout = good);
    site.adm.wait();
    assert_eq!(site.runs().changed_since(&before), broken);
    objects.assert_intact();
}
