//! `${ … }` inside a value.

use adm_controllers::model::diagnostic::Code;
use adm_controllers::model::role::Role::{DataNode, MetaNode};
use serde_json::json;

use crate::folder::{Folder, on};

/// A key that adm does not know keeps the type of its value.
fn with_value(text: &str) -> Folder {
    let folder = Folder::small().edit(
        "192.0.2.1}",
        "one.example.com, ip: 192.0.2.1, labels: {disk: hdd}}",
    );
    folder.deploy(
        MetaNode,
        &format!("{{host: h1, config: {{value: {}}}}}", json!(text)),
    )
}

#[test]
fn an_expression_sees_vars_host_and_replica_and_stays_inside_its_value() {
    for (text, value) in [
        ("${ 100 + replica * 2 }", json!(100)),
        ("${ [replica == 0, vars.meta] }", json!([true, "warn"])),
        ("${ host.name }@${host.ip}:${ 1 }", json!("h1@192.0.2.1:1")),
        (
            "${ [host.hostname, host.zone, host.nodeset] | join(' ') }",
            json!("one.example.com east rack1"),
        ),
        ("${ host.labels.disk | upper }", json!("HDD")),
        ("${ host.labels.rack | default('none') }", json!("none")),
        ("${ '%02d' | format(replica) }", json!("00")),
        (
            "${ range(3) | sort(reverse=true) | list }",
            json!([2, 1, 0]),
        ),
        ("${ {'a': '}'}['a'] }", json!("}")),
        ("${ 'a\\nlisten: 1' }", json!("a\nlisten: 1")),
        ("${ '${ replica }' }", json!("${ replica }")),
        (
            "$${ replica } is ${ replica }, for $5",
            json!("${ replica } is 0, for $5"),
        ),
    ] {
        assert_eq!(
            on(&with_value(text).blueprint(), "h1", MetaNode)[0].config["value"],
            value,
            "{text}"
        );
    }
}

#[test]
fn auto_add_counts_up_for_each_host_and_counter() {
    let config = r#"config: {a: "${ auto_add('a', 10) }", b: "${ auto_add('b', 20) }"}"#;
    let blueprint = Folder::small()
        .deploy(
            MetaNode,
            &format!("{{host: h1, replica: 2, {config}}}, {{host: h2, {config}}}"),
        )
        .deploy(DataNode, &format!("{{host: h1, {config}}}"))
        .blueprint();
    let counted: Vec<_> = blueprint
        .instances
        .iter()
        .filter_map(|node| Some([node.config.get("a")?, &node.config["b"]]))
        .collect();
    assert_eq!(
        json!(counted),
        json!([[10, 20], [11, 21], [10, 20], [12, 22]])
    );
}

#[test]
fn an_expression_that_is_wrong_or_builds_a_huge_value_is_refused() {
    for (text, mentions) in [
        ("${ vars.mtea }", "did you mean `meta`"),
        ("${ [vars.mtea] }", "did you mean `meta`"),
        ("${ replica", "no closing"),
        ("${ }", "failed"),
        ("${ 1 + }", "failed"),
        ("${ vars.mtea | upper }", "did you mean `meta`"),
        ("${ 1 // replica }", "failed"),
        ("${ 1 / replica }", "finite"),
        ("a${ [1] }", "cannot be part of a text"),
        (&format!("${{ {}1 }}", "1+".repeat(500)), "longer than 1000"),
        (
            &format!("${{ {}1{} }}", "(".repeat(400), ")".repeat(400)),
            "failed",
        ),
        ("${ 'x' * 1000000 }", "only numbers"),
        ("${ 'x' * 10 ** 12 }", "only numbers"),
        ("${ [0] * 10 ** 12 }", "only numbers"),
        ("${ [[0] * 10 ** 12] }", "only numbers"),
        ("${ [[[0] * 1000] * 1000] * 1000 }", "only numbers"),
        ("${ ([0] * 10 ** 12) | join }", "only numbers"),
        ("${ 1 in 10 ** 12 * [0] }", "only numbers"),
        ("${ range(20000) }", "too large"),
        ("${ range(10 ** 12) }", "too many"),
        ("${ 'x' | indent(10 ** 12, true) }", "unknown"),
        ("${ '%999999999999d' | format(1) }", "too large"),
        (
            &format!(
                "${{ 'x'{} }}",
                " | replace('x', 'xxxxxxxxxxxxxxxxxxxx')".repeat(9)
            ),
            "too large",
        ),
    ] {
        let errors = with_value(text).errors();
        let [error] = &errors[..] else {
            panic!("{text}: {errors:?}")
        };
        assert_eq!(error.code, Code::Expression, "{text}");
        assert!(
            format!("{} {}", error.message, error.help).contains(mentions),
            "{text}: {error:?}"
        );
    }
}
