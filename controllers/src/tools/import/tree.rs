//! Builds manifests out of [`Node`]s, so that each value still knows its place in the input.

use crate::model::diagnostic::Position;
use crate::model::role::Kind;
use crate::spec::manifest::node::{Entry, Value};
use crate::spec::manifest::{API_VERSION, Node};

pub struct Manifest {
    pub kind: Kind,
    pub document: Node,
}

/// Without fields it has no `spec`, which only a Cluster may lack.
pub fn manifest<'a>(
    kind: Kind,
    at: &Position,
    name: Node,
    spec: impl IntoIterator<Item = Field<'a>>,
) -> Manifest {
    let header = [
        ("apiVersion", Some(text(at, API_VERSION))),
        ("kind", Some(text(at, kind.to_string()))),
        ("metadata", map(at, [("name", Some(name))])),
        ("spec", map(at, spec)),
    ];
    Manifest {
        kind,
        document: Node {
            at: at.clone(),
            value: Value::Map(entries(header)),
        },
    }
}

/// A field without a value is left out.
pub type Field<'a> = (&'a str, Option<Node>);

/// `None` if no field has a value.
pub fn map<'a>(at: &Position, fields: impl IntoIterator<Item = Field<'a>>) -> Option<Node> {
    of_entries(at, entries(fields))
}

/// `None` if there is none.
pub fn of_entries(at: &Position, entries: Vec<Entry>) -> Option<Node> {
    (!entries.is_empty()).then(|| Node {
        at: at.clone(),
        value: Value::Map(entries),
    })
}

fn entries<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Vec<Entry> {
    let entry = |(key, node): Field<'a>| {
        node.map(|node| Entry {
            key: key.into(),
            at: node.at.clone(),
            node,
        })
    };
    fields.into_iter().filter_map(entry).collect()
}

pub fn list(at: &Position, items: Vec<Node>) -> Node {
    Node {
        at: at.clone(),
        value: Value::List(items),
    }
}

/// `text` is in a manifest's syntax: a `${` begins an expression.
pub fn text(at: &Position, text: impl Into<String>) -> Node {
    Node {
        at: at.clone(),
        value: Value::Text(text.into()),
    }
}

/// For a field that a manifest reads by its spelling: a whole number is written without quotes.
pub fn word(at: &Position, word: &str) -> Node {
    match word.parse::<u64>() {
        Ok(number) if number.to_string() == word => Node {
            at: at.clone(),
            value: Value::Literal(number.into(), word.into()),
        },
        _ => text(at, word),
    }
}

/// Keeps a manifest from reading an expression into `text`.
pub fn escape(text: &str) -> String {
    text.replace("${", "$${")
}
