//! What other tools' files are converted to, and what is said of the rest.

use adm_controllers::model::diagnostic::{Code, Diagnostic, Level};
use adm_controllers::model::host::Access;
use adm_controllers::model::role::Role::{self, DataNode, Master, MetaNode, ObjectNode};
use adm_controllers::spec::manifest::{DEFAULT_IMAGE, Files};
use adm_controllers::tools::import::{Converted, convert};
use serde_json::{Value as Json, json};

use crate::folder::Folder;

pub fn proposal() -> Folder {
    Folder(Files::new())
        .with("hosts.yaml", include_str!("../fixtures/import/hosts.yaml"))
        .with(
            "topology.yaml",
            include_str!("../fixtures/import/topology.yaml"),
        )
}

pub fn cfs_deploy() -> Folder {
    Folder(Files::new()).with(
        "cfs-deploy.yaml",
        include_str!("../fixtures/import/cfs-deploy.yaml"),
    )
}

impl Folder {
    #[track_caller]
    pub fn imported(&self) -> Self {
        let Converted {
            manifests,
            diagnostics,
        } = convert(&self.0);
        Self(manifests.ok_or(diagnostics).unwrap())
    }

    /// The one error of an import that gives no manifests.
    #[track_caller]
    pub fn refusal(&self) -> Diagnostic {
        let Converted {
            manifests,
            mut diagnostics,
        } = convert(&self.0);
        diagnostics.retain(|found| found.level == Level::Error);
        assert!(
            manifests.is_none() && diagnostics.len() == 1,
            "{diagnostics:#?}"
        );
        diagnostics.remove(0)
    }

    #[track_caller]
    fn assert_warns(&self, place: &str, code: Code, of: &str) {
        let found = convert(&self.0).diagnostics;
        let there = |one: &Diagnostic| one.at.to_string().starts_with(&format!("{place}:"));
        let fits =
            |one: &Diagnostic| (one.level, one.code) == (Level::Warning, code) && says(one, of);
        assert!(
            found.iter().any(|one| there(one) && fits(one)),
            "{place} {of}: {found:#?}"
        );
    }

    /// The value of each key, for each imported instance of the role.
    #[track_caller]
    fn values(&self, role: Role, keys: &[&str]) -> Json {
        let instances = self.imported().blueprint().instances;
        let of_role = instances.iter().filter(|instance| instance.role() == role);
        of_role
            .map(|one| {
                keys.iter()
                    .map(|key| json!(one.config.get(*key)))
                    .collect::<Json>()
            })
            .collect()
    }
}

fn says(diagnostic: &Diagnostic, text: &str) -> bool {
    format!("{} {}", diagnostic.message, diagnostic.help).contains(text)
}

#[test]
fn the_proposals_files_render_to_what_they_meant() {
    let input = proposal();
    assert!(
        convert(&input.0)
            .diagnostics
            .iter()
            .all(|found| found.code == Code::NoSpare)
    );
    assert_eq!(input.imported().remarks(), []);
    assert_eq!(
        input.values(Master, &["peers"])[0][0],
        "1:192.0.2.11:17010,2:192.0.2.12:17010,3:192.0.2.13:17010"
    );
    let metanode = |ip, listen| json!([format!("192.0.2.{ip}"), listen, "8589934592", "east"]);
    assert_eq!(
        input.values(MetaNode, &["localIP", "listen", "totalMem", "zoneName"]),
        json!([
            metanode(11, "17210"),
            metanode(11, "17211"),
            metanode(12, "17210"),
            metanode(13, "17210")
        ])
    );
    let disks = ["/data/disk0:21474836480"];
    assert_eq!(
        input.values(DataNode, &["disks", "logLevel"]),
        json!([[disks, null], [disks, null], [disks, "info"]])
    );
}

#[test]
fn the_output_is_tidy_and_keeps_the_order_of_the_input() {
    let files = proposal().imported().0;
    let names: Vec<_> = files.keys().map(|name| name.as_str()).collect();
    assert_eq!(
        names,
        [
            "cluster.yaml",
            "datanodes.yaml",
            "masters.yaml",
            "metanodes.yaml",
            "zones.yaml"
        ]
    );
    let expected = r#"apiVersion: cubefs.adm/v1
kind: MetaNode
metadata:
  name: main
spec:
  config:
    totalMem: '8589934592'
    listen: ${ auto_add("meta", vars.first_port) }
  deploy:
  - host: h1
    replica: 2
  - host: h2
  - host: h3
"#;
    assert_eq!(files[&"metanodes.yaml".into()], expected);
    assert!(
        files[&"datanodes.yaml".into()]
            .contains("  disks:\n  - path: /data/disk0\n    reserve: 20GiB\n")
    );
}

#[test]
fn files_are_recognised_by_content_even_as_documents_of_one_file() {
    let [hosts, topology] =
        ["hosts.yaml", "topology.yaml"].map(|name| proposal().0[&name.into()].clone());
    let swapped = Folder(Files::new())
        .with("topology.yaml", &hosts)
        .with("hosts.yaml", &topology);
    let joined = Folder(Files::new()).with("all.txt", &format!("{topology}---\n{hosts}"));
    assert_eq!(
        [swapped.imported().0, joined.imported().0],
        [proposal().imported().0, proposal().imported().0]
    );
}

#[test]
fn ssh_settings_and_zones_are_kept_at_every_level() {
    let west = "zones:\n  - {zoneName: west, user: zone, nodesets: [{nodesetName: 1.10, port: 2, hosts: [\
                {host: w, hostname: w.example.com, ip: 192.0.2.14, keyFile: /w}]}]}";
    let blueprint = proposal()
        .edit("user: root", "user: ops")
        .edit("zones:", west)
        .imported()
        .blueprint();
    let hosts = blueprint.hosts.values().map(|host| {
        let Access::Ssh(ssh) = &host.access else {
            panic!("{} is local", host.name)
        };
        format!(
            "{}/{} {}@{}:{} {}",
            host.zone,
            host.nodeset,
            ssh.user.as_deref().unwrap(),
            ssh.hostname,
            ssh.port.unwrap(),
            ssh.key_file.as_deref().unwrap()
        )
    });
    let expected = [
        "east/rack1 ops@192.0.2.11:22 ~/.ssh/id_ed25519",
        "east/rack1 ops@192.0.2.12:12222 ~/.ssh/id_ed25519",
        "east/rack1 ops@192.0.2.13:22 ~/.ssh/id_ed25519",
        "west/1.10 zone@w.example.com:2 /w",
    ];
    assert_eq!(hosts.collect::<Vec<_>>(), expected);
}

#[test]
fn templates_become_expressions_and_all_other_text_stays_literal() {
    let vars = "vars:\n  name: a\n  deep: {odd-key: b}\n  shell: ${HOME}";
    for (written, rendered) in [
        ("<<.name>>", "a"),
        ("x-<< .name >>-<<.deep.odd-key>>", "x-a-b"),
        ("x <<- .name ->> y", "xay"),
        (
            "<<auto_add `c` 5>>,<<5 | auto_add \"c\">>,<<auto_add .name .first_port>>",
            "5,6,17210",
        ),
        ("<<auto_add \"}>>\" 1>>", "1"),
        ("${HOME} $${ vars.name } ${", "${HOME} $${ vars.name } ${"),
        ("<<.shell>>", "${HOME}"),
        ("$$<<.name>>$", "$$a$"),
        ("$<<\"{\">> <<\"<<\">> >>", "${ << >>"),
        ("a: b # c\n- 'd' $(e)", "a: b # c\n- 'd' $(e)"),
    ] {
        let input = proposal()
            .edit("vars:", vars)
            .edit("logLevel: info", &format!("consulAddr: {}", json!(written)));
        assert_eq!(
            input.values(DataNode, &["consulAddr"])[2][0],
            rendered,
            "{written}"
        );
    }
}

#[test]
fn disks_split_into_path_and_reserve_around_their_templates() {
    let vars = "vars:\n  keep: 6000000000\n  whole: /whole:7000000000";
    let disks = r#"replica: 2
      config:
        disks:
          - /d<<auto_add "a:b" 0>>:<<.keep>>
          - /${x}<<auto_add "x" 1>>"#;
    let input = proposal()
        .edit("vars:", vars)
        .edit("\"/data/disk0:21474836480\"", "<<.whole>>")
        .edit("config:\n        logLevel: info", disks);
    let counted = |number| {
        json!([[
            format!("/d{number}:6000000000"),
            format!("/${{x}}{}:5368709120", number + 1)
        ]])
    };
    let whole = json!([["/whole:7000000000"]]);
    assert_eq!(
        input.values(DataNode, &["disks"]),
        json!([whole, whole, counted(0), counted(1)])
    );
}

#[test]
fn derived_keys_are_dropped_and_named_and_the_cluster_keeps_its_name() {
    let input = proposal()
        .edit(
            "masters:",
            "  cluster: prod\nmasters:\n  config:\n    clusterName: <<.cluster>>\n    peers: x",
        )
        .edit(
            "logLevel: info",
            "zoneName: west\n        id: 7\nobject_nodes: {deploy: [{host: h2}]}",
        );
    for (line, key) in [
        (7, "`clusterName`"),
        (8, "`peers`"),
        (30, "`zoneName`"),
        (31, "`id`"),
    ] {
        input.assert_warns(&format!("topology.yaml:{line}"), Code::DerivedKey, key);
    }
    assert_eq!(input.values(Master, &["clusterName"])[0][0], "prod");
    assert_eq!(
        input.values(DataNode, &["zoneName", "id"])[2],
        json!(["east", null])
    );
    assert_eq!(
        input.values(ObjectNode, &["localIP"]),
        json!([["192.0.2.12"]])
    );
}

#[test]
fn what_is_left_behind_is_named_at_its_line() {
    let input = proposal()
        .edit("user: root", "password: hunter2")
        .edit("~/.ssh/id_ed25519", "keys/id")
        .edit("replica: 2", "replicas: 2")
        .edit("logLevel: info", "logLevl: info\nclients: {}");
    input.assert_warns("hosts.yaml:4", Code::NotCarried, "`password`");
    input.assert_warns("hosts.yaml:5", Code::NotCarried, "keys/id");
    input.assert_warns(
        "topology.yaml:15",
        Code::NotCarried,
        "did you mean `replica`",
    );
    input.assert_warns(
        "topology.yaml:26",
        Code::UnknownKey,
        "did you mean `logLevel`",
    );
    input.assert_warns("topology.yaml:27", Code::NotCarried, "`clients`");
    assert!(
        !format!(
            "{:?}{:?}",
            convert(&input.0).diagnostics,
            input.imported().0
        )
        .contains("hunter2")
    );
}

#[test]
fn cfs_deploys_config_renders_to_what_it_meant() {
    let input = cfs_deploy()
        .edit("17310, prof: 17320", "18310, prof: 18000")
        .edit("[192.0.2.11, 192.0.2.12,", "[192.0.2.12, 192.0.2.11,");
    assert_eq!(input.imported().remarks(), []);
    assert_eq!(
        input.values(
            Master,
            &[
                "clusterName",
                "id",
                "listen",
                "prof",
                "heartbeatPort",
                "replicaPort",
                "storeDir"
            ]
        )[0],
        json!([
            "cubeFS",
            "2",
            "17010",
            "17020",
            5901,
            5902,
            "/srv/cfs/cubeFS/master-17010/store"
        ])
    );
    let metanode = json!(["17210", "17220", "17230", "17240", "default"]);
    let keys = [
        "listen",
        "prof",
        "raftHeartbeatPort",
        "raftReplicaPort",
        "zoneName",
    ];
    assert_eq!(
        input.values(MetaNode, &keys),
        json!([metanode, metanode, metanode])
    );
    let datanode = json!([
        "18310",
        "18000",
        "17330",
        "17340",
        ["/data/disk0:21474836480"]
    ]);
    let keys = ["listen", "prof", "raftHeartbeat", "raftReplica", "disks"];
    assert_eq!(
        input.values(DataNode, &keys),
        json!([datanode, datanode, datanode])
    );
    input.assert_warns("cfs-deploy.yaml:15", Code::NotCarried, "totalMem: 512MiB");
    assert_eq!(
        input.clone().edit("deplopy_", "deploy_").imported().0,
        input.imported().0
    );
}

#[test]
fn each_datanode_of_cfs_deploy_gets_its_own_host_and_disks() {
    let input = cfs_deploy().edit(
        "hosts: 192.0.2.13\n      disk: [",
        "hosts: 192.0.2.14\n      disk: [{path: '/${a}'}, ",
    );
    let disk = "/data/disk0:21474836480";
    assert_eq!(
        input.values(DataNode, &["localIP", "disks"]),
        json!([
            ["192.0.2.11", [disk]],
            ["192.0.2.12", [disk]],
            ["192.0.2.14", ["/${a}:5368709120", disk]]
        ])
    );
    input.assert_warns(
        "cfs-deploy.yaml:17",
        Code::NotCarried,
        "on the metanodes' hosts",
    );
}

#[test]
fn a_roles_data_dir_wins_over_the_global_one() {
    let one_apart = cfs_deploy()
        .edit("17220, data_dir: /srv/cfs", "17220, data_dir: /ssd/")
        .edit("17320, data_dir: /srv/cfs", "17320, data_dir: ''");
    assert_eq!(
        one_apart.values(MetaNode, &["metadataDir"])[0][0],
        "/ssd/cubeFS/metanode/meta"
    );
    assert_eq!(
        one_apart.values(DataNode, &["raftDir"])[0][0],
        "/srv/cfs/cubeFS/datanode-17310/raft"
    );
    let all_apart = cfs_deploy().edit("data_dir: /srv/cfs", "data_dir: /unused");
    assert_eq!(all_apart.imported().0, cfs_deploy().imported().0);
    all_apart.assert_warns(
        "cfs-deploy.yaml:4",
        Code::NotCarried,
        "every role sets /srv/cfs",
    );
}

#[test]
fn an_image_is_kept_unless_it_is_known_to_lack_the_server() {
    for (written, kept) in [
        ("cubefs/cbfs-base:1.0-golang-1.17.13", DEFAULT_IMAGE),
        ("own/cfs:1", "own/cfs:1"),
    ] {
        let input = cfs_deploy().edit(
            DEFAULT_IMAGE,
            &format!("{written}\n  variable: {{target: 0.0.1}}"),
        );
        assert_eq!(
            input.imported().blueprint().instances[0].image.as_str(),
            kept
        );
        input.assert_warns("cfs-deploy.yaml:3", Code::NotCarried, written);
        input.assert_warns("cfs-deploy.yaml:4", Code::NotCarried, "`variable`");
    }
}

#[test]
fn bad_input_gets_one_error_with_its_place_and_cause() {
    let only = |text: &str| Folder(Files::new()).with("a.yaml", text);
    let (two, one) = (
        |old, new| proposal().edit(old, new),
        |old, new| cfs_deploy().edit(old, new),
    );
    let both = Folder(proposal().0.into_iter().chain(cfs_deploy().0).collect());
    for (input, place, cause) in [
        (only("# nothing\n"), "a.yaml:1:1", "empty"),
        (only("[1]"), "a.yaml:1:1", "no layout"),
        (only("a: 1\nzone: []"), "a.yaml:2:1", "did you mean `zones`"),
        (
            only("apiVersion: cubefs.adm/v1"),
            "a.yaml:1:1",
            "a manifest already",
        ),
        (only("zones: []\nmasters: {}"), "a.yaml:1:1", "`---`"),
        (only("zones: []"), "a.yaml:1:1", "needs its topology"),
        (only("masters: {}"), "a.yaml:1:1", "needs its host list"),
        (
            only("deplopy_hosts_list:"),
            "a.yaml:1:1",
            "no `deplopy_hosts_list`",
        ),
        (both, "cfs-deploy.yaml:2:1", "hosts.yaml:2:1"),
        (
            two("port: 22", "port: a: b"),
            "hosts.yaml:3:10",
            "not valid YAML",
        ),
        (
            two("port: 12222", "port: 70000"),
            "hosts.yaml:15:19",
            "65535",
        ),
        (
            two("192.0.2.13", "h3.example.com"),
            "hosts.yaml:17:23",
            "set `ip:`",
        ),
        (
            two("192.0.2.13", "192.0.2.11"),
            "hosts.yaml:16:19",
            "h1 at hosts.yaml:11:19",
        ),
        (
            two("nodesetName:", "name:"),
            "hosts.yaml:9:9",
            "no `nodesetName`",
        ),
        (two("h3\nmeta", "h9\nmeta"), "topology.yaml:8:13", "`h9`"),
        (
            two("- host: h3\nmeta", "- h3\nmeta"),
            "topology.yaml:8:7",
            "expected a mapping",
        ),
        (
            two(".first_port>>", ".frist_port>>"),
            "topology.yaml:12:13",
            "did you mean `first_port`",
        ),
        (
            two(".first_port>>", ".first_port"),
            "topology.yaml:12:13",
            "no closing `>>`",
        ),
        (
            two("<<auto_add", "<<printf"),
            "topology.yaml:12:13",
            "<<printf \"meta\" .first_port>>",
        ),
        (
            two("port: 17210", "port: low"),
            "topology.yaml:12:13",
            "cannot count from",
        ),
        (
            two("vars:", "vars:\n  b: <<.first_port>>"),
            "topology.yaml:3:6",
            "a var cannot use",
        ),
        (
            two("logLevel:", "<<.key>>:"),
            "topology.yaml:26:9",
            "holds a template",
        ),
        (
            two("<<auto_add \"meta\" .first_port>>", "17210"),
            "topology.yaml:12:13",
            "port 17210 on h1",
        ),
        (
            two(":21474836480", ":lots"),
            "topology.yaml:20:13",
            "`lots` is not a size",
        ),
        (
            one("[192.0.2.11,", "[node1,"),
            "cfs-deploy.yaml:13:13",
            "`node1` is not an IPv4 address",
        ),
        (
            one("hosts: 192.0.2.12", "hosts: [192.0.2.12]"),
            "cfs-deploy.yaml:19:14",
            "found a list",
        ),
        (
            one("path: /data/disk0", "path: disk0"),
            "cfs-deploy.yaml:18:21",
            "not an absolute path",
        ),
        (
            one("data_dir: /srv/cfs", "data_dir: cfs"),
            "cfs-deploy.yaml:4:13",
            "not an absolute path",
        ),
        (
            one("listen: 17010", "listen: http"),
            "cfs-deploy.yaml:6:20",
            "not a valid `listen`",
        ),
    ] {
        let error = input.refusal();
        assert!(
            error.at.to_string() == place && says(&error, cause),
            "{place} {cause}: {error:?}"
        );
    }
}

#[test]
fn mutated_input_gives_either_valid_manifests_or_an_error_placed_in_it() {
    let pieces: Vec<_> =
        "<<,>>,${,$,.,`,|,{,},[,],: ,- ,\n,\n---\n,&a ,*a,<<: ,\",',#,é,\0,~,-1,\r"
            .split(',')
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for mut input in [proposal(), cfs_deploy()].iter().cycle().take(400).cloned() {
        let text = random.choice(input.0.values_mut()).unwrap();
        let start = random.usize(..text.len() - 6);
        let range =
            text.floor_char_boundary(start)..text.floor_char_boundary(start + random.usize(..6));
        text.replace_range(range, random.choice(&pieces).unwrap());
        let (
            text,
            Converted {
                manifests,
                diagnostics,
            },
        ) = (text.clone(), convert(&input.0));
        assert!(
            diagnostics
                .iter()
                .all(|found| input.0.contains_key(&found.at.file)),
            "{text}"
        );
        assert_eq!(
            manifests.is_none(),
            diagnostics.iter().any(|found| found.level == Level::Error),
            "{text}"
        );
        assert!(
            manifests.is_none_or(|files| Folder(files).errors().is_empty()),
            "{text}"
        );
    }
}
