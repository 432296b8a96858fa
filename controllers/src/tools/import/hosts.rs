//! The host list of the CubeFS-Adm proposal.

use super::source::Source;
use super::template::Templates;
use super::tree::{self, Manifest};
use crate::model::role::Kind;
use crate::spec::manifest::Node;
use crate::spec::manifest::node::Value;

/// Any level may give these, under the names that a manifest's `ssh` has.
const SSH: [&str; 3] = ["user", "port", "keyFile"];

/// The Cluster's `ssh`, and the Zones.
pub fn convert(
    document: &Node,
    templates: Templates<'_>,
    source: &mut Source,
) -> (Option<Node>, Vec<Manifest>) {
    source.mapping(document, "a host list", &["global", "zones"]);
    let global = source
        .section(document, "global", &SSH)
        .and_then(|global| ssh(global, templates, source));
    let zones = source.require(document, "the host list", "zones");
    let zones =
        zones.and_then(|zones| source.each(zones, |node, source| zone(node, templates, source)));
    (global, zones.unwrap_or_default())
}

fn zone(node: &Node, templates: Templates<'_>, source: &mut Source) -> Option<Manifest> {
    source.mapping(node, "a zone", &with_ssh(&["zoneName", "nodesets"]))?;
    let name = source
        .require(node, "a zone", "zoneName")
        .and_then(|name| templates.written_out(name, source));
    let nodesets = source.require(node, "a zone", "nodesets");
    let nodesets = nodesets
        .and_then(|list| source.list(list, |node, source| nodeset(node, templates, source)));
    let spec = [
        ("ssh", ssh(node, templates, source)),
        ("nodesets", nodesets),
    ];
    Some(tree::manifest(Kind::Zone, &node.at, name?, spec))
}

fn nodeset(node: &Node, templates: Templates<'_>, source: &mut Source) -> Option<Node> {
    source.mapping(node, "a nodeset", &with_ssh(&["nodesetName", "hosts"]))?;
    let name = source
        .require(node, "a nodeset", "nodesetName")
        .and_then(|name| templates.word(name, source));
    let hosts = source.require(node, "a nodeset", "hosts");
    let hosts =
        hosts.and_then(|list| source.list(list, |node, source| host(node, templates, source)));
    tree::map(
        &node.at,
        [
            ("name", name),
            ("ssh", ssh(node, templates, source)),
            ("hosts", hosts),
        ],
    )
}

/// The proposal has no `ip`. It is read so that a host whose `hostname` is a name can be given an address.
fn host(node: &Node, templates: Templates<'_>, source: &mut Source) -> Option<Node> {
    source.mapping(node, "a host", &with_ssh(&["host", "hostname", "ip"]))?;
    source.require(node, "a host", "host");
    let names = ["host", "hostname", "ip"];
    let fields = names.map(|name| {
        (
            name,
            node.get(name)
                .and_then(|value| templates.word(value, source)),
        )
    });
    tree::map(
        &node.at,
        fields
            .into_iter()
            .chain([("ssh", ssh(node, templates, source))]),
    )
}

fn with_ssh(own: &[&'static str]) -> Vec<&'static str> {
    [own, &SSH].concat()
}

fn ssh(node: &Node, templates: Templates<'_>, source: &mut Source) -> Option<Node> {
    if let Some(Node {
        at,
        value: Value::Text(path),
    }) = node.get("keyFile")
        && !["/", "~/", "<<"]
            .iter()
            .any(|start| path.starts_with(start))
    {
        let message = format!(
            "the key file `{path}` is not copied, and adm looks for it in the manifests' folder"
        );
        source.leave_behind(at, message, "give its whole path, or put it there");
    }
    tree::map(
        &node.at,
        SSH.map(|name| {
            (
                name,
                node.get(name)
                    .and_then(|value| templates.word(value, source)),
            )
        }),
    )
}
