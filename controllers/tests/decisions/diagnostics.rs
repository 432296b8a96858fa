//! What invalid manifests are told.

use adm_controllers::model::diagnostic::{Code, Level};
use adm_controllers::model::role::Role::{DataNode, Master, MetaNode};
use serde_json::{Value as Json, json};

use crate::folder::Folder;

#[test]
fn each_sample_edit_gets_its_diagnostic_and_no_other_error() {
    let edits: Json = serde_json::from_str(include_str!("../fixtures/edits.json")).unwrap();
    for case in edits["cases"].as_array().unwrap() {
        let field = |name: &str| case[name].as_str().unwrap();
        let edited =
            Folder::good().0[&field("file").into()].replacen(field("old"), field("new"), 1);
        let resolved = Folder::good().with(field("file"), &edited).resolve();
        let [found] = &resolved.diagnostics[..] else {
            panic!("{}: {:#?}", field("name"), resolved.diagnostics)
        };
        let text = format!("{} {}", found.message, found.help).to_lowercase();
        assert!(
            text.contains(&field("mentions").to_lowercase()),
            "{}: {text}",
            field("name")
        );
        assert_eq!(json!(found.level), case["level"], "{}", field("name"));
        assert_eq!(
            resolved.blueprint.is_none(),
            found.level == Level::Error,
            "{}",
            field("name")
        );
    }
}

#[test]
fn one_pass_finds_every_mistake_at_its_line_and_column() {
    let folder = Folder::good()
        .with("broken.yaml", "a: 1\nb: c: d\n")
        .edit("    user: root", "    usr: root")
        .edit("20GiB", "plenty")
        .edit("host: h2\n", "host: h22\n")
        .edit("logLevel: info", "logLevel: ${ vars.levle }")
        .edit("8GiB", "8GiB\n    zoneName: west")
        .edit("{port: 12222}", "{user: é, port: 0}");
    let expected = [
        "broken.yaml:2:5 syntax",
        "cluster.yaml:8:5 unknown-field",
        "datanodes.yaml:11:16 invalid-value",
        "masters.yaml:10:13 unknown-host",
        "masters.yaml:13:19 expression",
        "metanodes.yaml:8:5 derived-key",
        "zones.yaml:10:65 invalid-value",
    ];
    for newline in ["\n", "\r\n"] {
        let errors = folder
            .clone()
            .map(|text| text.replace('\n', newline))
            .errors();
        assert_eq!(
            errors
                .iter()
                .map(|error| format!("{} {}", error.at, error.code))
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn one_mistake_gives_one_error() {
    let edit = |old, new| Folder::small().edit(old, new);
    let deploy = |role, entries| Folder::small().deploy(role, entries);
    for (code, folder) in [
        (Code::InvalidValue, edit("cubefs.adm/v1", "v2")),
        (Code::InvalidValue, edit("name: demo", "name: ../demo")),
        (Code::InvalidValue, edit("192.0.2.1}", "h1.example.com}")),
        (Code::InvalidValue, edit("192.0.2.1}", "root@192.0.2.1}")),
        (
            Code::InvalidValue,
            edit("allowDowntime: false", "maxUnavailable: 101%"),
        ),
        (Code::InvalidValue, edit("/disk0", "/a/../disk0")),
        (Code::InvalidValue, edit("/disk0", "'/disk0:5'")),
        (
            Code::InvalidValue,
            deploy(MetaNode, "{host: h1, config: {listen: 65535}}"),
        ),
        (
            Code::InvalidValue,
            deploy(MetaNode, "{host: h1, replica: 101}"),
        ),
        (Code::InvalidValue, deploy(MetaNode, "{host: h1, <<: 1}")),
        (Code::Syntax, edit("name: demo", "name: !secret demo")),
        (Code::UnknownField, edit("  vars:", "  vasr:")),
        (
            Code::MissingField,
            deploy(MetaNode, "{host: h1, hosts: [h2]}"),
        ),
        (
            Code::MissingField,
            edit("  disks: [{path: /disk0}, {path: /disk1}]\n", ""),
        ),
        (
            Code::DuplicateResource,
            Folder::small().with("z.yaml", &Folder::good().0[&"cluster.yaml".into()]),
        ),
        (
            Code::EmptySelection,
            deploy(Master, "{selector: {zone: west}}"),
        ),
        (Code::NoMaster, deploy(Master, "")),
        (
            Code::PortClash,
            deploy(
                DataNode,
                "{host: h1, replica: 2, config: {listen: 18000}, disks: [{path: '/d${ replica }'}]}",
            ),
        ),
        (
            Code::PortClash,
            deploy(MetaNode, "{host: h1, config: {listen: 18000, prof: 18500}}"),
        ),
        (Code::PathClash, edit("/disk1", "/disk0/inner")),
        (Code::PathClash, edit("/disk1", "/var/lib")),
        (
            Code::RaftPorts,
            deploy(
                Master,
                "{host: h1, config: {replicaPort: 5000}}, {host: h2, config: {replicaPort: 5001}}",
            ),
        ),
        (
            Code::RaftPorts,
            deploy(MetaNode, "{host: h1, replica: 2, image: 'cfs:v3.5.1'}"),
        ),
        (Code::Unroutable, edit("192.0.2.1}", "127.0.0.1}")),
    ] {
        assert_eq!(folder.error_codes(), [code], "{:#?}", folder.errors());
    }
}

#[test]
fn a_no_break_space_is_named() {
    let errors = Folder::small()
        .edit("kind: Zone", "kind:\u{a0}Zone")
        .errors();
    assert!(errors[0].help.contains("U+00A0"), "{errors:?}");
}

#[test]
fn what_exceeds_a_limit_is_refused() {
    let doubling: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let deepening: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
        .collect();
    let long_text = format!(
        "a: &a {}\nb: &b [{}]\nc: [{}]",
        "x".repeat(10_000),
        "*a,".repeat(200),
        "*b,".repeat(200)
    );
    let crowd = ["{selector: {}, replica: 100}"; 251].join(",");
    for (limit, folder) in [
        (
            "depth",
            Folder::small().with("x.yaml", &format!("{}{}", "[".repeat(33), "]".repeat(33))),
        ),
        (
            "depth of blocks",
            Folder::small().with("x.yaml", &"- ".repeat(100_000)),
        ),
        (
            "depth by aliases",
            Folder::small().with("x.yaml", &format!("a0: &a0 x\n{deepening}")),
        ),
        (
            "values by aliases",
            Folder::small().with("x.yaml", &format!("a0: &a0 x\n{doubling}")),
        ),
        (
            "text by aliases",
            Folder::small().with("x.yaml", &long_text),
        ),
        ("instances", Folder::small().deploy(MetaNode, &crowd)),
    ] {
        assert_eq!(folder.error_codes(), [Code::TooLarge], "{limit}");
    }
}

#[test]
fn mutated_manifests_give_either_a_blueprint_or_a_placed_error() {
    let pieces: Vec<_> =
        "${|}|{|[|]|: |- |\n|\n---\n|&a |*a|<<: |\"|'|#|\t|é|\u{2028}|\0|~|? |!!int |-1|65535|1e999|\r"
            .split('|')
            .collect();
    let (good, mut random) = (Folder::good(), fastrand::Rng::with_seed(1));
    for _ in 0..500 {
        let mut folder = good.clone();
        let text = random.choice(folder.0.values_mut()).unwrap();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..6));
            text.replace_range(start..end, random.choice(&pieces).unwrap());
        }
        let (text, resolved) = (text.clone(), folder.resolve());
        let refused = resolved
            .diagnostics
            .iter()
            .any(|found| found.level == Level::Error);
        assert_eq!(resolved.blueprint.is_none(), refused, "{text:?}");
        for found in resolved.diagnostics {
            let placed =
                folder.0.contains_key(&found.at.file) && found.at.line > 0 && found.at.column > 0;
            assert!(placed && !found.help.is_empty(), "{found:?} for {text:?}");
        }
    }
}
