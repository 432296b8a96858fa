//! How soon a running operator answers an edit or a removal.

use std::thread::sleep;
use std::time::Duration;

use adm_rig::{Image, eventually};
use serde_json::json;

use crate::cli::patience;
use crate::figures::{last_start, latest, now, percentile};
use crate::site::Site;
use crate::site_with;

const SAMPLES: usize = 20;

/// Until the surveys that follow a change are over.
fn settle(site: &Site) {
    site.adm.wait();
    sleep(Duration::from_secs(4));
}

fn edit_to_docker_call(site: &mut Site, sample: usize) -> f64 {
    settle(site);
    site.host(1).sh(": >/var/log/dockerd.log");
    site.layout.objectnode["config"]["logLevel"] = json!(["info", "warn"][sample % 2]);
    let (name, text) = site
        .layout
        .files()
        .into_iter()
        .find(|(name, _)| name == "objectnode.yaml")
        .unwrap();
    std::fs::write(format!("{}/{name}", site.folder), text).unwrap();
    let saved = now();
    sleep(Duration::from_secs(2));
    latest(
        site.host(1),
        "grep -m1 'Calling [A-Z]* /' /var/log/dockerd.log | cut -d'\"' -f2",
    ) - saved
}

fn removal_to_start(site: &Site) -> f64 {
    settle(site);
    let (host, name) = (site.host(2), "lab-datanode-17310");
    let removed: f64 = host
        .sh(&format!("docker rm -f {name} >/dev/null; date +%s.%N"))
        .parse()
        .unwrap();
    sleep(Duration::from_secs(2));
    eventually("the repair", patience(), || {
        host.try_sh(&format!("docker top {name}"))
    });
    last_start(host, name) - removed
}

fn bare_start(site: &Site) -> f64 {
    let run = format!(
        "docker run -d --name bare --network host --entrypoint /bin/sh {} -c 'sleep 60'",
        site.image.name
    );
    let began: f64 = site
        .host(2)
        .sh(&format!("date +%s.%N; {run} >/dev/null"))
        .parse()
        .unwrap();
    let started = last_start(site.host(2), "bare");
    site.host(2).sh("docker rm -f bare");
    started - began
}

pub fn to_edits_and_removals() {
    let mut site = site_with(3, Image::stand_in());
    site.host(1).sh(
        r#"echo '{"debug": true}' >/etc/docker/daemon.json; kill -HUP "$(cat /run/docker.pid)""#,
    );
    site.save();
    // No timed survey may pass for an answer.
    site.serve_from(&["-f", &site.folder.clone(), "--resync", "1h"]);

    let calls: Vec<_> = (0..SAMPLES)
        .map(|sample| 1000.0 * edit_to_docker_call(&mut site, sample))
        .collect();
    let [median, high] = [50, 95].map(|percent| percentile(percent, calls.iter().copied()));
    println!("File saved to first Docker call: p50 {median:.0} ms, p95 {high:.0} ms");

    let adm = 1000.0 * percentile(50, (0..7).map(|_| removal_to_start(&site)));
    settle(&site);
    let bare = 1000.0 * percentile(50, (0..7).map(|_| bare_start(&site)));
    println!(
        "Container removed to running: {adm:.0} ms; `docker run` {bare:.0} ms, of which adm takes {:.2}",
        adm / bare
    );
}
