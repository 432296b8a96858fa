//! Manifests that are too large to work on are refused as that.

use adm_controllers::model::diagnostic::Code;
use adm_controllers::model::role::Role::MetaNode;

use crate::folder::Folder;

fn many(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_limit_is_named() {
    let on_500 = |config: &str| {
        let entry = format!("{{hosts: [h1, h2, h3, h4, h5], replica: 100, config: {{{config}}}}}");
        Folder::with_hosts(5).deploy(MetaNode, &entry)
    };
    let host = |number: usize| {
        format!(
            "{{host: n{number}, hostname: 198.18.{}.{}}}",
            number / 250,
            number % 250 + 1
        )
    };
    let zone = format!(
        "{{nodesets: [{{name: a, hosts: [{}]}}]}}",
        many(10_001, host)
    );
    let unknown_hosts = format!(
        "{{hosts: [{}]}}",
        many(100_000, |number| format!("n{number}"))
    );
    for (folder, words) in [
        (
            on_500(&format!("note: {}", "x".repeat(3 << 20))),
            "longer than 64 KiB",
        ),
        (
            on_500(&many(2, |key| format!("note{key}: {}", "x".repeat(60_000)))),
            "more than 32 MiB",
        ),
        (
            on_500(&many(100_000, |key| format!("k{key}: 1"))),
            "more than 500 keys",
        ),
        (
            Folder::small().declare("Zone", "west", &zone),
            "more than 10000 hosts",
        ),
        (
            Folder::small().deploy(MetaNode, &unknown_hosts),
            "more than 1000 mistakes",
        ),
    ] {
        let errors = folder.errors();
        assert!(
            errors
                .iter()
                .any(|it| it.code == Code::TooLarge && it.message.contains(words)),
            "{words}: {:?}",
            errors.first()
        );
        assert!(errors.len() <= 1001);
    }
}
