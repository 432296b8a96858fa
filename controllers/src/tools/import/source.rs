//! Reads the input's structure. Unlike in a manifest, `${` is plain text and an unknown field is only left behind.

use super::tree;
use crate::model::diagnostic::{Code, Diagnostic, Position, Report, nearest};
use crate::spec::manifest::Node;
use crate::spec::manifest::node::{Entry, Value};

#[derive(Default)]
pub struct Source {
    pub report: Report,
}

impl Source {
    pub fn invalid<T>(
        &mut self,
        at: &Position,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.report
            .add(Diagnostic::error(Code::InvalidValue, at, message, help));
        None
    }

    pub fn leave_behind(
        &mut self,
        at: &Position,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.report
            .add(Diagnostic::warning(Code::NotCarried, at, message, help));
    }

    fn expected<T>(&mut self, node: &Node, sort: &str, help: &str) -> Option<T> {
        self.invalid(
            &node.at,
            format!("expected {sort}, found {}", node.describe()),
            help,
        )
    }

    pub fn entries<'a>(&mut self, node: &'a Node) -> Option<&'a [Entry]> {
        match &node.value {
            Value::Map(entries) => Some(entries),
            _ => self.expected(
                node,
                "a mapping",
                "write `key: value` lines, with a space after the colon",
            ),
        }
    }

    /// `node`, if it is a mapping. Its fields that are not `known` are named as left behind.
    pub fn mapping<'a>(&mut self, node: &'a Node, what: &str, known: &[&str]) -> Option<&'a Node> {
        for Entry { key, at, .. } in self
            .entries(node)?
            .iter()
            .filter(|entry| !known.contains(&entry.key.as_str()))
        {
            let help = match nearest(key, known.iter().copied()) {
                Some(field) => format!("did you mean `{field}`?"),
                None => "if the cluster needs it, set its like in the manifests".into(),
            };
            self.leave_behind(
                at,
                format!("`{key}` is not carried over: {what} has no such field"),
                help,
            );
        }
        Some(node)
    }

    /// Likewise for the mapping under `name`, which may be absent.
    pub fn section<'a>(
        &mut self,
        parent: &'a Node,
        name: &str,
        known: &[&str],
    ) -> Option<&'a Node> {
        self.mapping(parent.get(name)?, &format!("`{name}`"), known)
    }

    pub fn require<'a>(&mut self, parent: &'a Node, what: &str, name: &str) -> Option<&'a Node> {
        let found = parent.get(name);
        if found.is_none() {
            let message = format!("{what} has no `{name}`");
            let help = format!("add `{name}:`");
            self.report.add(Diagnostic::error(
                Code::MissingField,
                &parent.at,
                message,
                help,
            ));
        }
        found
    }

    /// The list, with each item put through `convert`.
    pub fn list(
        &mut self,
        node: &Node,
        convert: impl FnMut(&Node, &mut Self) -> Option<Node>,
    ) -> Option<Node> {
        Some(tree::list(&node.at, self.each(node, convert)?))
    }

    /// An item for which `convert` gives nothing is left out.
    pub fn each<T>(
        &mut self,
        node: &Node,
        mut convert: impl FnMut(&Node, &mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        match &node.value {
            Value::List(items) => Some(
                items
                    .iter()
                    .filter_map(|item| convert(item, self))
                    .collect(),
            ),
            _ => self.expected(
                node,
                "a list",
                "start each item with `- `, or write `[a, b]`",
            ),
        }
    }

    /// A text, number or boolean, as it is spelt.
    pub fn text<'a>(&mut self, node: &'a Node) -> Option<&'a str> {
        match &node.value {
            Value::Literal(_, text) | Value::Text(text) => Some(text),
            _ => self.expected(
                node,
                "one plain value",
                "give a text or a number, with no `[ ]` or `{ }`",
            ),
        }
    }
}
