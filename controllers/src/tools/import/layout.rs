//! Tells by its top-level keys what each document is, and whether they make one cluster.

use std::collections::BTreeMap;
use std::fmt;

use super::{cfs_deploy, topology};
use crate::model::diagnostic::{Code, Diagnostic, Position, Report, nearest};
use crate::spec::manifest::node::Value;
use crate::spec::manifest::{Files, Node, yaml};

const EXPECTED: &str = "give a host list (`zones:`) with a topology (`masters:`), or cfs-deploy's config \
                        (`deplopy_hosts_list:`)";

pub enum Input {
    Proposal { hosts: Node, topology: Node },
    CfsDeploy(Node),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Layout {
    Hosts,
    Topology,
    CfsDeploy,
}

impl Layout {
    const ALL: [Self; 3] = [Self::Hosts, Self::Topology, Self::CfsDeploy];

    fn markers(self) -> Vec<&'static str> {
        match self {
            Self::Hosts => vec!["zones"],
            Self::Topology => topology::SECTIONS.map(|(name, _)| name).into(),
            Self::CfsDeploy => cfs_deploy::HOST_LISTS.into(),
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hosts => "host list",
            Self::Topology => "topology",
            Self::CfsDeploy => "cfs-deploy config",
        })
    }
}

pub fn recognise(input: &Files, report: &mut Report) -> Option<Input> {
    let mut found: BTreeMap<Layout, Node> = BTreeMap::new();
    for (file, text) in input {
        let documents = yaml::parse(file, text, report);
        if documents.as_ref().is_some_and(Vec::is_empty) {
            report.add(unknown(
                &Position::start_of(file),
                "the file is empty",
                EXPECTED,
            ));
        }
        for document in documents.unwrap_or_default() {
            match layout_of(&document).map(|layout| (layout, found.get(&layout))) {
                Ok((layout, None)) => drop(found.insert(layout, document)),
                Ok((layout, Some(first))) => {
                    let message = format!("there is a {layout} here, and another at {}", first.at);
                    let help = "import one cluster at a time, and leave out backup copies";
                    report.add(Diagnostic::error(
                        Code::DuplicateResource,
                        &document.at,
                        message,
                        help,
                    ));
                }
                Err(fault) => report.add(fault),
            }
        }
    }
    if report.errors() > 0 {
        return None;
    }
    pair(Layout::ALL.map(|layout| found.remove(&layout)))
        .map_err(|fault| report.add(fault))
        .ok()
}

fn pair(documents: [Option<Node>; 3]) -> Result<Input, Diagnostic> {
    let alone = |document: Node, message| {
        Diagnostic::error(
            Code::MissingField,
            &document.at,
            message,
            "give both files in one command",
        )
    };
    match documents {
        [Some(hosts), Some(topology), None] => Ok(Input::Proposal { hosts, topology }),
        [None, None, Some(document)] => Ok(Input::CfsDeploy(document)),
        [Some(hosts), None, None] => Err(alone(
            hosts,
            "this host list needs its topology, the file with `masters:`",
        )),
        [None, Some(topology), None] => Err(alone(
            topology,
            "this topology needs its host list, the file with `zones:`",
        )),
        [Some(other), _, Some(document)] | [None, Some(other), Some(document)] => {
            let message = format!(
                "this cfs-deploy config is a whole cluster, and {} begins another",
                other.at
            );
            let help = "import each into a folder of its own";
            Err(Diagnostic::error(
                Code::DuplicateResource,
                &document.at,
                message,
                help,
            ))
        }
        [None, None, None] => Err(unknown(
            &Position::folder(),
            "there is nothing to import",
            EXPECTED,
        )),
    }
}

fn layout_of(document: &Node) -> Result<Layout, Diagnostic> {
    let entries = match &document.value {
        Value::Map(entries) => entries.as_slice(),
        _ => &[],
    };
    let has = |key: &str| entries.iter().any(|entry| entry.key == key);
    let mut layouts = Layout::ALL
        .into_iter()
        .filter(|layout| layout.markers().into_iter().any(has));
    let at = &document.at;
    match (layouts.next(), layouts.next()) {
        (Some(layout), None) => Ok(layout),
        (Some(one), Some(other)) => {
            let message = format!("the document has the keys of both a {one} and a {other}");
            Err(unknown(at, &message, "put a `---` line between the two"))
        }
        _ if has("apiVersion") => Err(unknown(
            at,
            "this is a manifest already",
            "leave it out; `adm validate` checks manifests",
        )),
        _ => {
            let markers = || Layout::ALL.into_iter().flat_map(Layout::markers);
            // cfs-deploy's role sections are one letter away from a topology's.
            let mut others = entries
                .iter()
                .filter(|entry| !cfs_deploy::SECTIONS.contains(&entry.key.as_str()));
            let slip = others.find_map(|entry| Some((&entry.at, nearest(&entry.key, markers())?)));
            let (at, help) = slip.map_or((at, EXPECTED.into()), |(at, key)| {
                (at, format!("did you mean `{key}`?"))
            });
            Err(unknown(
                at,
                "the document is in no layout that adm can import",
                &help,
            ))
        }
    }
}

fn unknown(at: &Position, message: &str, help: &str) -> Diagnostic {
    Diagnostic::error(Code::UnknownLayout, at, message, help)
}
