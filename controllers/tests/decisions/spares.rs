//! The warning for a layout that cannot spare a host.

use adm_controllers::model::diagnostic::Code;
use adm_controllers::model::role::Role::{DataNode, MetaNode};

use crate::folder::Folder;
use crate::storage::PHOTOS;

const ALL: &str = "{selector: {}}";
const OUTAGE: &str = "refuses writes, and waits for `adm approve` or `rollout.allowDowntime`";

/// With its help; empty if there is none.
#[track_caller]
fn warning(folder: &Folder) -> String {
    folder.blueprint();
    let found: Vec<_> = folder
        .resolve()
        .diagnostics
        .into_iter()
        .filter(|it| it.code == Code::NoSpare)
        .collect();
    assert!(found.len() < 2, "{found:?}");
    found
        .iter()
        .map(|it| format!("{}; {}", it.message, it.help))
        .collect()
}

#[track_caller]
fn assert_says(folder: &Folder, parts: &[&str]) {
    let warning = warning(folder);
    assert!(parts.iter().all(|part| warning.contains(part)), "{warning}");
}

fn on_all(hosts: usize) -> Folder {
    Folder::with_hosts(hosts)
        .deploy(MetaNode, ALL)
        .deploy(DataNode, ALL)
}

#[test]
fn three_hosts_get_one_warning_and_four_get_none() {
    let parts = [
        "a volume with 3 replicas",
        "on h1, h2, h3 ",
        OUTAGE,
        "3 metanodes and 3 datanodes",
        "fourth host",
    ];
    assert_says(&Folder::small(), &parts);
    assert_says(
        &Folder::small().declare("Volume", "photos", PHOTOS),
        &["the volume photos,", OUTAGE],
    );
    assert_eq!(warning(&on_all(4)), "");
}

#[test]
fn without_an_outage_to_fear_only_the_slow_rebuild_is_left() {
    for folder in [
        Folder::small().edit("allowDowntime: false", "allowDowntime: true"),
        Folder::small().declare(
            "Volume",
            "scratch",
            "{owner: ada, capacity: 10GiB, replicas: 2}",
        ),
        Folder::small().deploy(DataNode, ALL),
    ] {
        let warning = warning(&folder);
        assert!(
            warning.contains("rebuilt only once") && !warning.contains(OUTAGE),
            "{warning}"
        );
    }
}

#[test]
fn a_second_datanode_on_a_host_is_no_spare_host() {
    let second = "{hosts: [h1, h2, h3]}, {host: h2, disks: [{path: /disk2}]}";
    let folder = Folder::small()
        .deploy(MetaNode, ALL)
        .deploy(DataNode, second);
    assert_says(&folder, &["on h2 refuses writes", "fourth host"]);
    assert_eq!(
        warning(&folder.edit("allowDowntime: false", "allowDowntime: true")),
        ""
    );
}

#[test]
fn another_nodeset_is_a_spare_but_not_a_zone_that_the_volume_may_not_use() {
    let split = |heading: &str| {
        on_all(6).edit(
            "        - {host: h4",
            &format!("{heading}\n      hosts:\n        - {{host: h4"),
        )
    };
    assert_eq!(warning(&split("    - name: rack2")), "");
    let west = "---\napiVersion: cubefs.adm/v1\nkind: Zone\nmetadata: {name: west}\nspec:\n  nodesets:\n    - name: rack2";
    let folder = split(west).declare("Volume", "wide", PHOTOS);
    assert_eq!(warning(&folder), "");
    let folder = folder.declare(
        "Volume",
        "narrow",
        "{owner: ada, capacity: 10GiB, zones: [west]}",
    );
    assert_says(&folder, &["the volume narrow,", "on h4, h5, h6 ", OUTAGE]);
}
