//! The ways an image reaches a host. The other scenarios stream it from the local Docker.

use adm_rig::eventually;
use serde_json::json;

use crate::cli::{assert_mentions, patience};
use crate::site::Site;

fn lone_master() -> Site {
    let mut site = Site::new(1);
    site.layout = site.layout.clone().without_nodes();
    site
}

#[test]
fn an_image_that_is_nowhere_is_explained_and_an_archive_supplies_it() {
    let mut site = lone_master();
    let name = "only-in-an-archive:v3.5.3";
    let (host, archive) = (site.host(1), format!("{}/image.tar", site.folder));
    host.load(&site.image);
    host.sh(&format!(
        "docker tag {0} {name}; docker save -o '{archive}' {name}; docker rmi {0} {name}",
        site.image.name
    ));

    site.edit(|layout| layout.cluster["image"] = json!(name));
    assert_mentions(
        &site.apply().unwrap_err(),
        &[name, "`pullPolicy` is Never", "the local Docker"],
    );

    site.edit(|layout| layout.cluster["imageArchive"] = json!("image.tar"));
    site.apply().unwrap();
    assert_eq!(site.host(1).sh("docker ps --format '{{.Image}}'"), name);
}

#[test]
fn a_pulled_image_stays_pinned_when_its_tag_moves() {
    let mut site = lone_master();
    let (name, host) = ("127.0.0.1:5000/cfs:latest", site.host(1));
    let config = json!({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": "/data/registry"}},
        "http": {"addr": "127.0.0.1:5000"},
    });
    host.sh(&format!(
        "echo '{config}' >/data/registry.yml; command -v docker-registry
         setsid --fork docker-registry serve /data/registry.yml </dev/null >/var/log/registry.log 2>&1"
    ));
    let publish = |site: &Site, image: &adm_rig::Image| {
        site.host(1).load(image);
        let push = format!(
            "docker tag {0} {name}; docker push {name}; docker rmi {0} {name}",
            image.name
        );
        eventually("a push", patience(), || site.host(1).try_sh(&push));
    };
    publish(&site, &site.image);
    site.edit(|layout| {
        (layout.cluster["image"], layout.cluster["pullPolicy"]) =
            (json!(name), json!("IfNotPresent"))
    });
    site.apply().unwrap();
    let running = "docker inspect --format '{{.Image}}' lab-master-17010";
    let first = site.host(1).sh(running);

    site.host(1)
        .sh("docker rm -f lab-master-17010; docker image prune -af");
    publish(&site, &site.image.variant("adm-moved-tag:v3.5.3"));
    site.host(1).sh(&format!("docker pull {name}"));
    site.apply().unwrap();
    assert_eq!(site.host(1).sh(running), first);
}
