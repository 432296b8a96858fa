//! What valid manifests resolve to.

use adm_controllers::model::host::Access;
use adm_controllers::model::role::Role::{DataNode, Master, MetaNode};
use serde_json::{Value as Json, json};

use crate::folder::{Folder, hashes, on};

#[test]
fn the_full_example_resolves_to_the_expected_instances() {
    let expected: Json =
        serde_json::from_str(include_str!("../fixtures/good.expected.json")).unwrap();
    let expected = expected["instances"].as_array().unwrap();
    let blueprint = Folder::good().blueprint();
    assert_eq!(Folder::good().resolve().diagnostics, []);
    assert_eq!(blueprint.instances.len(), expected.len());
    for wanted in expected {
        let label = format!(
            "{}/{}",
            wanted["host"].as_str().unwrap(),
            wanted["name"].as_str().unwrap()
        );
        let found = blueprint
            .instances
            .iter()
            .find(|instance| instance.label() == label)
            .expect(&label);
        let facts = json!({"role": found.role(), "zone": found.host.zone, "nodeset": found.host.nodeset, "image": found.image});
        for (key, value) in facts
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| wanted.get(key).is_some())
        {
            assert_eq!(*value, wanted[key], "{label}: {key}");
        }
        for (key, value) in wanted["config"].as_object().unwrap() {
            assert_eq!(found.config.get(key), Some(value), "{label}: {key}");
        }
    }
}

#[test]
fn ssh_settings_layer_from_cluster_to_zone_to_nodeset_to_host() {
    let blueprint = Folder::small()
        .edit(
            "  vars:",
            "  ssh: {user: cluster, port: 1, keyFile: cluster, knownHostsFile: cluster}\n  vars:",
        )
        .edit(
            "  nodesets:",
            "  ssh: {user: zone, port: 2, keyFile: zone}\n  nodesets:",
        )
        .edit(
            "      hosts:",
            "      ssh: {user: nodeset, port: 3}\n      hosts:",
        )
        .edit("192.0.2.1}", "192.0.2.1, ssh: {user: host}}")
        .blueprint();
    for (host, user) in [("h1", "host"), ("h2", "nodeset")] {
        let Access::Ssh(ssh) = &on(&blueprint, host, Master)[0].host.access else {
            panic!("{host} is local")
        };
        assert_eq!(
            (
                ssh.user.as_deref(),
                ssh.port,
                ssh.key_file.as_deref(),
                ssh.known_hosts_file.as_deref()
            ),
            (Some(user), Some(3), Some("zone"), Some("cluster"))
        );
    }
}

#[test]
fn jump_hosts_are_a_text_or_a_list_and_a_host_can_opt_out() {
    let blueprint = Folder::small()
        .edit(
            "  vars:",
            "  ssh: {proxyJump: 'a,u@b:2', sudo: true, configFile: none}\n  vars:",
        )
        .edit("192.0.2.1}", "192.0.2.1, ssh: {proxyJump: none}}")
        .edit("192.0.2.2}", "192.0.2.2, ssh: {proxyJump: [c, d]}}")
        .blueprint();
    for (host, way) in [
        ("h1", "192.0.2.1"),
        ("h2", "192.0.2.2 via d via c"),
        ("h3", "192.0.2.3 via u@b:2 via a"),
    ] {
        let access = &on(&blueprint, host, Master)[0].host.access;
        assert_eq!(access.to_string(), way);
        let Access::Ssh(ssh) = access else {
            panic!("{host} is local")
        };
        assert_eq!(
            (ssh.sudo, ssh.config_file.as_deref(), ssh.port),
            (Some(true), Some("none"), None)
        );
    }
}

#[test]
fn config_layers_from_defaults_to_role_to_entry_and_null_unsets() {
    let entries = "{host: h1}, {host: h2, image: cfs, config: {logLevel: info, memRatio: 70}}, {host: h3, config: {logLevel: }}";
    let blueprint = Folder::small().deploy(MetaNode, entries).blueprint();
    for (host, expected) in [
        ("h1", json!(["warn", "50", "cubefs/cfs-server:v3.5.3"])),
        ("h2", json!(["info", "70", "cfs"])),
        ("h3", json!([null, "50", "cubefs/cfs-server:v3.5.3"])),
    ] {
        let node = on(&blueprint, host, MetaNode)[0];
        assert_eq!(
            json!([
                node.config.get("logLevel"),
                node.config["memRatio"],
                node.image
            ]),
            expected
        );
    }
}

#[test]
fn natural_values_become_the_json_types_that_cubefs_reads() {
    for (role, key, written, rendered) in [
        (MetaNode, "listen", "18000", json!("18000")),
        (MetaNode, "listen", "'18000'", json!("18000")),
        (Master, "heartbeatPort", "'18000'", json!(18000)),
        (MetaNode, "totalMem", "1.5 GiB", json!("1610612736")),
        (MetaNode, "totalMem", "2GB", json!("2000000000")),
        (MetaNode, "totalMem", "4294967296", json!("4294967296")),
        (DataNode, "logRotateSize", "1KiB", json!(1024)),
        (DataNode, "mediaType", "HDD", json!(2)),
        (DataNode, "bindIp", "'true'", json!(true)),
        (DataNode, "logLevel", "INFO", json!("info")),
        (DataNode, "logLeftSpaceLimitRatio", "0.05", json!("0.05")),
        (DataNode, "logDir", "/var//log/", json!("/var/log")),
        (
            DataNode,
            "notInTheTable",
            "{a: ['1', 2]}",
            json!({"a": ["1", 2]}),
        ),
    ] {
        let blueprint = Folder::small()
            .deploy(role, &format!("{{host: h1, config: {{{key}: {written}}}}}"))
            .blueprint();
        assert_eq!(
            on(&blueprint, "h1", role)[0].config[key],
            rendered,
            "{key}: {written}"
        );
    }
}

#[test]
fn ports_left_out_follow_listen_and_move_past_those_taken() {
    let entries =
        "{host: h1, replica: 2}, {host: h2, config: {listen: 18000, exporterPort: 18010}}";
    let blueprint = Folder::small().deploy(MetaNode, entries).blueprint();
    let nodes = [
        on(&blueprint, "h1", MetaNode),
        on(&blueprint, "h2", MetaNode),
    ]
    .concat();
    let keys = ["listen", "prof", "raftHeartbeatPort", "raftReplicaPort"];
    let ports: Vec<_> = nodes
        .iter()
        .map(|node| keys.map(|key| node.ports[key]))
        .collect();
    assert_eq!(
        ports,
        [
            [17210, 17220, 17230, 17240],
            [17211, 17221, 17231, 17241],
            [18000, 18011, 18020, 18030]
        ]
    );
}

#[test]
fn a_selector_chooses_the_hosts_that_match_all_of_it() {
    let folder = Folder::small()
        .edit("192.0.2.1}", "192.0.2.1, labels: {disk: hdd, os: 1.10}}")
        .edit(
            "192.0.2.2}",
            "192.0.2.2, labels: {os: 1.1}}\n    - name: rack2\n      hosts:",
        )
        .edit("192.0.2.3}", "192.0.2.3, labels: {disk: hdd}}");
    for (selector, hosts) in [
        ("{zone: east}", "h1 h2 h3 h4"),
        ("{nodeset: rack2}", "h3 h4"),
        ("{labels: {disk: hdd}}", "h1 h3"),
        ("{nodeset: rack2, labels: {disk: hdd}}", "h3"),
        ("{labels: {os: '1.10'}}", "h1"),
    ] {
        let blueprint = folder
            .clone()
            .deploy(DataNode, &format!("{{selector: {selector}}}"))
            .blueprint();
        let chosen = blueprint
            .instances
            .iter()
            .filter(|instance| instance.role() == DataNode);
        assert_eq!(
            chosen
                .map(|node| node.host.name.as_str())
                .collect::<Vec<_>>()
                .join(" "),
            hosts,
            "{selector}"
        );
    }
}

#[test]
fn the_spelling_of_the_yaml_changes_nothing() {
    let plain = Folder::small().blueprint();
    let merged =
        "&one {host: h1, config: {logLevel: warn}}, {<<: *one, host: h2}, {<<: [{host: h3}, *one]}";
    for (spelling, folder) in [
        (
            "CRLF",
            Folder::small().map(|text| text.replace('\n', "\r\n")),
        ),
        (
            "byte order mark",
            Folder::small().map(|text| format!("\u{feff}{text}")),
        ),
        (
            "empty documents",
            Folder::small()
                .map(|text| format!("---\n{}---", text.replace("---", "---\n# none\n---"))),
        ),
        (
            "document ends",
            Folder::small().map(|text| text.replace("---", "...\n---")),
        ),
        (
            "no final newline",
            Folder::small().map(|text| text.trim_end().into()),
        ),
        (
            "files without documents",
            Folder::small()
                .with("empty.yaml", "")
                .with("note.yaml", "# later\n"),
        ),
        (
            "anchors and merge keys",
            Folder::small().deploy(MetaNode, merged),
        ),
    ] {
        assert_eq!(folder.errors(), [], "{spelling}");
        assert_eq!(hashes(&folder.blueprint()), hashes(&plain), "{spelling}");
    }
}

#[test]
fn the_cluster_manifest_is_optional() {
    let mut folder = Folder::good().edit("${ vars.level }", "warn");
    folder.0.remove(&"cluster.yaml".into());
    assert_eq!(
        folder.blueprint().instances[0].home.as_str(),
        "/var/lib/cubefs/cubefs/master-17010"
    );
}
