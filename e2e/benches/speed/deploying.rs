//! Deploying a cluster, and finding nothing to change.

use std::process::Command;
use std::thread;
use std::time::Duration;

use adm_rig::{Host, Image, cubefs};

use crate::by_hand::{Servers, make_bare, on_all_hosts};
use crate::cli::patience;
use crate::figures::{last_start, now, percentile, succeed, time};
use crate::layout::on;
use crate::site::Site;
use crate::site_with;

fn until_all_have_started<T>(site: &mut Site, deploy: impl FnOnce(&mut Site) -> T) -> f64 {
    let began = now();
    deploy(site);
    assert_eq!(site.runs().0.len(), 18);
    percentile(
        100,
        site.lab
            .hosts()
            .iter()
            .map(|host| last_start(host, "$(docker ps -aq)")),
    ) - began
}

fn ssh(site: &Site, host: &Host, script: &str) {
    let known = format!(
        "UserKnownHostsFile={}",
        site.lab.known_hosts_file().display()
    );
    let mut ssh = Command::new("ssh");
    succeed(
        ssh.args(["-F", "none", "-o", &known, "-i"])
            .arg(site.lab.key_file())
            .arg(format!("root@{}", host.ip()))
            .arg(script),
    );
}

fn start_by_hand(site: &Site, servers: &Servers) {
    on_all_hosts(site, |host| ssh(site, host, &servers.script(site, host)));
}

pub fn beside_ansible() {
    let mut site = site_with(6, Image::stand_in());
    let layout = &mut site.layout;
    [
        layout.metanode["deploy"],
        layout.datanode["deploy"],
        layout.objectnode["deploy"],
    ] = [1..=6, 1..=6, 4..=6].map(on);
    let servers = Servers::of(&site);
    let floor = until_all_have_started(&mut site, |site| start_by_hand(site, &servers));
    make_bare(&site);
    let mut playbook = servers.playbook(&site);
    let ansible = until_all_have_started(&mut site, |_| succeed(&mut playbook));
    let ansible_again = time(|| succeed(&mut playbook));
    make_bare(&site);

    let adm = until_all_have_started(&mut site, |site| site.apply().unwrap());
    let factor = ansible / adm;
    println!(
        "18 containers on 6 hosts: {adm:.2} s; Ansible {ansible:.1} s, {factor:.1} times as long; by hand {floor:.2} s, of which adm takes {:.2}",
        adm / floor
    );
    let adm = percentile(
        50,
        (0..9).map(|_| time(|| assert!(site.apply().unwrap().contains("Nothing was changed")))),
    );
    let ssh = percentile(
        50,
        (0..9).map(|_| time(|| on_all_hosts(&site, |host| ssh(&site, host, "docker ps")))),
    );
    println!(
        "Nothing to change: {adm:.2} s; Ansible {ansible_again:.1} s, {:.1} times as long; ssh {ssh:.2} s, of which adm takes {:.2}",
        ansible_again / adm,
        adm / ssh
    );
}

fn all_nodes_are_writable(site: &Site) -> bool {
    let Ok(cluster) = cubefs::get(site.master(), "/admin/getCluster") else {
        return false;
    };
    let nodes = ["MetaNodes", "DataNodes"]
        .into_iter()
        .filter_map(|kind| cluster[kind].as_array())
        .flatten();
    nodes
        .filter(|node| node["Status"] == true && node["IsWritable"] == true)
        .count()
        == 6
}

/// The masters' heartbeats fall as they may, so each is run three times.
pub fn until_ready() {
    let once = |_| {
        let site = site_with(3, Image::under_test());
        let servers = Servers::of(&site);
        let by_hand = time(|| {
            start_by_hand(&site, &servers);
            let deadline = now() + patience().as_secs_f64();
            while !all_nodes_are_writable(&site) {
                assert!(
                    now() < deadline,
                    "the servers that were started by hand never became writable"
                );
                thread::sleep(Duration::from_millis(250));
            }
        });
        make_bare(&site);
        [time(|| site.apply().unwrap()), by_hand]
    };
    let runs = [(); 3].map(once);
    let [adm, by_hand] = [0, 1].map(|which| percentile(50, runs.iter().map(|run| run[which])));
    println!(
        "Bare hosts to Ready: {adm:.1} s; by hand {by_hand:.1} s, of which adm takes {:.2}; {runs:.1?}",
        adm / by_hand
    );
}
