//! The topology of the CubeFS-Adm proposal: which roles run where, with what config.

use super::source::Source;
use super::template::Templates;
use super::tree::{self, Field, Manifest};
use super::{disks, hosts};
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::role::{Kind, Role};
use crate::model::schema;
use crate::spec::manifest::Node;
use crate::spec::manifest::node::{Entry, Value};

pub const SECTIONS: [(&str, Role); 4] = [
    ("masters", Role::Master),
    ("meta_nodes", Role::MetaNode),
    ("data_nodes", Role::DataNode),
    ("object_nodes", Role::ObjectNode),
];
const CLUSTER_NAME: &str = "clusterName";

pub fn convert(hosts: &Node, topology: &Node, source: &mut Source) -> Vec<Manifest> {
    let known: Vec<_> = SECTIONS
        .iter()
        .map(|(name, _)| *name)
        .chain(["vars"])
        .collect();
    source.mapping(topology, "a topology", &known);
    source.require(topology, "the topology", "masters");
    let vars = topology.get("vars");
    // Every use of a var would be a second mistake.
    if vars.is_some_and(|vars| source.entries(vars).is_none()) {
        return Vec::new();
    }
    let templates = Templates::Reading(vars);
    let (ssh, zones) = hosts::convert(hosts, templates, source);

    let named = topology
        .get("masters")
        .and_then(|masters| masters.get("config")?.get(CLUSTER_NAME));
    let name = named.and_then(|name| templates.written_out(name, source));
    let spec = [
        ("ssh", ssh),
        (
            "vars",
            vars.and_then(|vars| Templates::Refused.value(vars, source)),
        ),
    ];
    let cluster = tree::manifest(
        Kind::Cluster,
        &topology.at,
        name.unwrap_or_else(|| tree::text(&topology.at, "cubefs")),
        spec,
    );

    let groups = SECTIONS.into_iter().filter_map(|(name, role)| {
        let section = source.section(topology, name, &["config", "deploy"])?;
        Some(
            Group {
                role,
                templates,
                cluster_name: named,
            }
            .convert(name, section, source),
        )
    });
    [cluster].into_iter().chain(zones).chain(groups).collect()
}

#[derive(Clone, Copy)]
struct Group<'a> {
    role: Role,
    templates: Templates<'a>,
    /// The one `clusterName` that has become the Cluster's name.
    cluster_name: Option<&'a Node>,
}

impl Group<'_> {
    fn convert(self, name: &str, section: &Node, source: &mut Source) -> Manifest {
        let deploy = source.require(section, &format!("`{name}`"), "deploy");
        let deploy = deploy
            .and_then(|list| source.list(list, |entry, source| self.entry(entry, section, source)));
        let spec = self
            .settings(section, source)
            .into_iter()
            .chain([("deploy", deploy)]);
        tree::manifest(
            self.role.kind(),
            &section.at,
            tree::text(&section.at, "main"),
            spec,
        )
    }

    fn entry(self, node: &Node, section: &Node, source: &mut Source) -> Option<Node> {
        source.mapping(node, "a deploy entry", &["host", "replica", "config"])?;
        source.require(node, "a deploy entry", "host");
        let has_disks = |layer: &&Node| {
            layer
                .get("config")
                .is_some_and(|config| config.get("disks").is_some())
        };
        if self.role == Role::DataNode && ![node, section].iter().any(has_disks) {
            let help = "add `disks: [\"/data/disk0:21474836480\"]` to the `config` of `data_nodes` or of this entry";
            source.report.add(Diagnostic::error(
                Code::MissingField,
                &node.at,
                "a datanode has no `disks`",
                help,
            ));
        }
        let own = ["host", "replica"].map(|name| {
            (
                name,
                node.get(name)
                    .and_then(|value| self.templates.word(value, source)),
            )
        });
        tree::map(&node.at, own.into_iter().chain(self.settings(node, source)))
    }

    /// A layer's `config`, with `disks` moved out beside it.
    fn settings(self, layer: &Node, source: &mut Source) -> [Field<'static>; 2] {
        let (mut kept, mut disks) = (Vec::new(), None);
        for entry in layer
            .get("config")
            .and_then(|config| source.entries(config))
            .unwrap_or_default()
        {
            if self.role == Role::DataNode && entry.key == "disks" {
                let given = Some(&entry.node).filter(|list| !matches!(list.value, Value::Null));
                disks = given
                    .and_then(|list| source.list(list, |disk, source| self.disk(disk, source)));
            } else if let Some(origin) = derived_from(self.role, &entry.key) {
                source.report.add(self.dropped(entry, origin));
            } else {
                kept.extend(self.templates.entry(entry, source));
            }
        }
        [
            ("config", tree::of_entries(&layer.at, kept)),
            ("disks", disks),
        ]
    }

    /// From CubeFS's `PATH:RESERVE`.
    fn disk(self, node: &Node, source: &mut Source) -> Option<Node> {
        let (path, reserve) = self.templates.split_at_colon(node, source)?;
        disks::disk(
            tree::text(&node.at, path),
            reserve.map(|reserve| (&node.at, reserve)),
        )
    }

    fn dropped(self, Entry { key, at, node }: &Entry, origin: &str) -> Diagnostic {
        let help = if self
            .cluster_name
            .is_some_and(|name| std::ptr::eq(name, node))
        {
            "its value has become that name"
        } else {
            "`adm render` shows the value that it gets"
        };
        Diagnostic::warning(
            Code::DerivedKey,
            at,
            format!("`{key}` is dropped: adm derives it from {origin}"),
            help,
        )
    }
}

/// A manifest may not set a key that is derived for another role either.
fn derived_from(role: Role, name: &str) -> Option<&'static str> {
    let elsewhere = || {
        Kind::ALL
            .into_iter()
            .find_map(|kind| schema::key(kind.role()?, name)?.derived_from)
    };
    schema::key(role, name).map_or_else(elsewhere, |key| key.derived_from)
}
