//! Files as people save them, both manifests and the input of `adm import`: each gives the clean file's
//! result, or a message that names the cause.

use adm_controllers::model::diagnostic::Code;
use adm_controllers::model::role::Role::{DataNode, MetaNode};

use crate::folder::{Folder, on};
use crate::import::{cfs_deploy, proposal};

type Rewrite = fn(&str) -> String;

const WAYS_TO_SAVE: [(&str, Rewrite); 11] = [
    ("CRLF", |text| text.replace('\n', "\r\n")),
    ("CR", |text| text.replace('\n', "\r")),
    ("a byte order mark", |text| format!("\u{feff}{text}")),
    ("a byte order mark and CRLF", |text| {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }),
    ("joined to a file with a byte order mark", |text| {
        format!("\u{feff}# first\n---\n\u{feff}{text}")
    }),
    ("comments after values", |text| {
        text.replace('\n', "  # 机架: ${ x } <<y>> [\n")
    }),
    ("comments between lines", |text| {
        text.replace('\n', "\n# key: value\n\n")
    }),
    ("trailing blanks", |text| text.replace('\n', " \t\n")),
    ("empty documents", |text| {
        format!("---\n---\n# none\n---\n{text}...\n---\n")
    }),
    ("a directive", |text| format!("%YAML 1.1\n---\n{text}")),
    ("no final newline", |text| text.trim_end().into()),
];

/// Each instance's label, access and config.
fn meaning(folder: &Folder) -> Vec<String> {
    let instances = folder.blueprint().instances;
    instances
        .iter()
        .map(|one| format!("{} {:?} {}", one.label(), one.host, one.config_text()))
        .collect()
}

#[test]
fn the_way_a_manifest_is_saved_changes_nothing() {
    for (way, rewrite) in WAYS_TO_SAVE {
        let saved = Folder::good().map(rewrite);
        assert_eq!(saved.resolve().diagnostics, [], "{way}");
        assert_eq!(meaning(&saved), meaning(&Folder::good()), "{way}");
    }
}

#[test]
fn the_way_an_input_is_saved_changes_no_byte_of_its_import() {
    for (way, rewrite) in WAYS_TO_SAVE {
        for clean in [proposal(), cfs_deploy()] {
            assert_eq!(
                clean.clone().map(rewrite).imported().0,
                clean.imported().0,
                "{way}"
            );
        }
    }
}

#[test]
fn a_mistake_keeps_its_line_however_the_lines_end() {
    for (way, rewrite) in &WAYS_TO_SAVE[..4] {
        let manifest = Folder::good().edit("20GiB", "plenty").map(rewrite).errors();
        assert_eq!(manifest[0].at.to_string(), "datanodes.yaml:11:16", "{way}");
        let input = proposal()
            .edit("replica: 2", "replica: two")
            .map(rewrite)
            .refusal();
        assert_eq!(input.at.to_string(), "topology.yaml:15:16", "{way}");
    }
}

#[test]
fn anchors_and_merge_keys_are_written_out_by_an_import() {
    let disks = "[{path: /data/disk0, size: 21474836480}]";
    let aliased = cfs_deploy()
        .edit("config: {listen: 17010", "config: &base {listen: 17010")
        .edit("prof: 17220, data_dir: /srv/cfs", "prof: 17220, <<: *base")
        .map(|text| {
            text.replace(disks, "*disks")
                .replacen("*disks", &format!("&disks {disks}"), 1)
        });
    assert_eq!(aliased.imported().0, cfs_deploy().imported().0);

    let merged = proposal()
        .edit(
            "- host: h1\n            hostname: 192.0.2.11",
            "- &first {host: h1, hostname: 192.0.2.11}",
        )
        .edit("- host: h3\n", "- <<: *first\n            host: h3\n");
    assert_eq!(merged.imported().0, proposal().imported().0);
}

#[test]
fn a_quoted_number_is_that_number() {
    let with = |number: fn(u32) -> String| {
        let [two, port, start, ssh, files] = [2, 18000, 19000, 2222, 4096].map(number);
        let counted = r#"'${ auto_add("p", vars.start) }'"#;
        Folder::small()
            .edit(
                "  vars: {",
                &format!(
                    "  openFiles: {files}\n  ssh: {{port: {ssh}}}\n  vars: {{start: {start}, "
                ),
            )
            .deploy(
                MetaNode,
                &format!("{{host: h1, replica: {two}, config: {{listen: {counted}}}}}"),
            )
            .deploy(
                DataNode,
                &format!("{{host: h1, config: {{listen: {port}, mediaType: {two}}}}}"),
            )
    };
    let bare = with(|number| number.to_string());
    let quoted = with(|number| format!("'{number}'"));
    assert_eq!(meaning(&quoted), meaning(&bare));
    assert_eq!(quoted.blueprint().instances[0].open_files, 4096);
}

#[test]
fn a_quoted_number_in_an_input_is_that_number() {
    let quote = |folder: Folder, fields: &[&str]| {
        fields.iter().fold(folder, |folder, field| {
            folder.edit(field, &format!("{}\"", field.replace(": ", ": \"")))
        })
    };
    let quoted = quote(
        proposal(),
        &["port: 12222", "replica: 2", "first_port: 17210"],
    );
    assert_eq!(meaning(&quoted.imported()), meaning(&proposal().imported()));
    let quoted = quote(cfs_deploy(), &["listen: 17010", "size: 21474836480"]);
    assert_eq!(quoted.imported().0, cfs_deploy().imported().0);
}

#[test]
fn a_size_with_an_i_counts_in_1024s_and_one_without_in_1000s() {
    let (decimal, binary) = (8_000_000_000_u64, 8 << 30);
    let spellings = [
        ("8G", decimal),
        ("8GB", decimal),
        ("8 gb", decimal),
        ("8Gi", binary),
        ("8 GiB", binary),
        ("8gib", binary),
    ];
    for (size, bytes) in spellings {
        let manifests = Folder::good().edit("8GiB", size).edit("20GiB", size);
        let imported = proposal()
            .edit("\"8589934592\"", size)
            .edit("21474836480", size)
            .imported();
        for blueprint in [manifests.blueprint(), imported.blueprint()] {
            assert_eq!(
                on(&blueprint, "h1", MetaNode)[0].config["totalMem"],
                bytes.to_string(),
                "{size}"
            );
            assert_eq!(
                on(&blueprint, "h1", DataNode)[0].config["disks"][0],
                format!("/data/disk0:{bytes}"),
                "{size}"
            );
        }
        let blueprint = cfs_deploy()
            .edit("21474836480", size)
            .imported()
            .blueprint();
        assert_eq!(
            on(&blueprint, "192.0.2.11", DataNode)[0].config["disks"][0],
            format!("/data/disk0:{bytes}")
        );
    }
}

#[test]
fn a_size_that_could_be_misread_is_refused() {
    for size in ["8,5G", "8 gigs", "-8G", "8 G B", "G"] {
        let errors = Folder::good().edit("20GiB", size).errors();
        assert!(
            matches!(&errors[..], [error] if error.message.contains(size)),
            "{size}: {errors:?}"
        );
    }
}

#[test]
fn labels_vars_and_paths_may_be_in_any_script() {
    let entry = r#"{selector: {labels: {机架: "Zürich 1"}}, disks: [{path: "/数据/${ host.labels['机架'] }"}]}"#;
    let folder = Folder::small()
        .edit("192.0.2.2}", "192.0.2.2, labels: {机架: Zürich 1}}")
        .deploy(DataNode, entry);
    let blueprint = folder.blueprint();
    assert_eq!(on(&blueprint, "h1", DataNode).len(), 0);
    assert_eq!(
        on(&blueprint, "h2", DataNode)[0].config["disks"][0],
        "/数据/Zürich 1:5368709120"
    );

    let input = proposal()
        .edit("vars:", "vars:\n  盘: 数据 é")
        .edit("/data/disk0", "/<<.盘>>/ü");
    assert_eq!(
        on(&input.imported().blueprint(), "h1", DataNode)[0].config["disks"][0],
        "/数据 é/ü:21474836480"
    );
}

#[test]
fn a_name_outside_ascii_is_refused_with_the_rule() {
    let manifest = Folder::small()
        .edit("name: east", "name: 东区")
        .errors()
        .remove(0);
    for error in [
        manifest,
        proposal()
            .edit("zoneName: east", "zoneName: 东区")
            .refusal(),
    ] {
        assert!(
            error.message.contains("东区") && error.help.contains("ASCII"),
            "{error:?}"
        );
    }
}

#[test]
fn a_no_break_space_that_makes_a_mapping_a_text_is_named() {
    let manifest = Folder::good()
        .edit("name: demo", "name:\u{a0}demo")
        .errors()
        .remove(0);
    for error in [
        manifest,
        proposal()
            .edit("first_port: ", "first_port:\u{a0}")
            .refusal(),
    ] {
        assert!(error.message.contains("U+00A0"), "{error:?}");
    }
}

#[test]
fn a_backup_copy_is_an_error_that_names_both_files() {
    let copy = |folder: Folder, file: &str| {
        folder
            .clone()
            .with("old copy/a (1).yaml", &folder.0[&file.into()])
    };
    let manifest = |file| (file, copy(Folder::good(), file).errors().remove(0));
    for (file, error) in [
        manifest("cluster.yaml"),
        manifest("zones.yaml"),
        manifest("datanodes.yaml"),
        ("topology.yaml", copy(proposal(), "topology.yaml").refusal()),
        (
            "cfs-deploy.yaml",
            copy(cfs_deploy(), "cfs-deploy.yaml").refusal(),
        ),
    ] {
        assert_eq!(error.code, Code::DuplicateResource);
        assert!(
            [file, "old copy/a (1).yaml"]
                .iter()
                .all(|name| error.to_string().contains(name)),
            "{error}"
        );
    }
}

#[test]
fn replica_may_reach_its_limit_and_the_refusal_past_it_names_it() {
    let manifests =
        |count| Folder::small().deploy(MetaNode, &format!("{{host: h1, replica: {count}}}"));
    assert_eq!(on(&manifests("100").blueprint(), "h1", MetaNode).len(), 100);
    for count in ["101", "4294967297"] {
        let input = proposal().edit("replica: 2", &format!("replica: {count}"));
        for error in [manifests(count).errors().remove(0), input.refusal()] {
            assert!(
                error.message.contains(count) && error.help.contains("100"),
                "{error:?}"
            );
        }
    }
}

#[test]
fn an_input_has_a_manifests_limits_on_nesting_and_aliases() {
    let doubling: String = (1..40)
        .map(|n| format!("\n  a{n}: &a{n} [*a{0}, *a{0}]", n - 1))
        .collect();
    for vars in [
        format!("a: {}{}", "[".repeat(33), "]".repeat(33)),
        format!("a0: &a0 x{doubling}"),
    ] {
        let error = proposal()
            .edit("vars:", &format!("vars:\n  {vars}"))
            .refusal();
        assert_eq!(
            (error.code, error.at.file.as_str()),
            (Code::TooLarge, "topology.yaml")
        );
    }
}
