//! Typed reads from [`Node`]s. A failed read is reported and gives `None`, so that one pass finds every mistake.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value as Json;

use super::expression::{Evaluator, Scope};
use super::node::{Entry, Node, Value};
use crate::model::diagnostic::{Code, Diagnostic, Position, Report, nearest, suggest};
use crate::model::names::{HostPath, ImageRef};
use crate::model::schema;
use crate::model::schema::as_text;

/// Names, paths and the like are copied for each host or instance.
const MAX_TEXT_BYTES: usize = 4096;

pub struct Reader {
    pub report: Report,
    pub scope: Scope,
    /// The Cluster manifest or its `vars` could not be read, so a missing var is no second mistake.
    pub vars_unknown: bool,
    evaluator: Evaluator,
}

/// A mapping whose field names have been checked.
pub struct Fields<'a> {
    node: &'a Node,
    what: &'static str,
    /// Fields whose absence follows from a mistake that is already reported.
    excused: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn get(&self, name: &str) -> Option<&'a Node> {
        self.node.get(name)
    }

    pub fn is_excused(&self, name: &str) -> bool {
        self.excused.contains(&name)
    }

    pub fn require(&self, name: &str, reader: &mut Reader) -> Option<&'a Node> {
        let found = self.get(name);
        if found.is_none() && !self.is_excused(name) {
            reader.error(
                Code::MissingField,
                &self.node.at,
                format!("{} has no `{name}`", self.what),
                format!("add `{name}:`"),
            );
        }
        found
    }
}

impl Default for Reader {
    fn default() -> Self {
        Self {
            report: Report::default(),
            scope: Scope::of_vars(&serde_json::json!({})),
            vars_unknown: false,
            evaluator: Evaluator::default(),
        }
    }
}

impl Reader {
    pub fn error(
        &mut self,
        code: Code,
        at: &Position,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.report.add(Diagnostic::error(code, at, message, help));
    }

    pub fn invalid<T>(
        &mut self,
        node: &Node,
        message: String,
        help: impl Into<String>,
    ) -> Option<T> {
        self.report.add_once(Diagnostic::error(
            Code::InvalidValue,
            &node.at,
            message,
            help,
        ));
        None
    }

    fn expected<T>(&mut self, node: &Node, sort: &str, help: &str) -> Option<T> {
        self.invalid(
            node,
            format!("expected {sort}, found {}", node.describe()),
            help,
        )
    }

    pub fn entries<'a>(&mut self, node: &'a Node) -> &'a [Entry] {
        match &node.value {
            Value::Map(entries) => entries,
            _ => self
                .expected(
                    node,
                    "a mapping",
                    "write `key: value` lines, with a space after the colon",
                )
                .unwrap_or(&[]),
        }
    }

    pub fn items<'a>(&mut self, node: &'a Node) -> &'a [Node] {
        match &node.value {
            Value::List(items) => items,
            _ => self
                .expected(
                    node,
                    "a list",
                    "start each item with `- `, or write `[a, b]`",
                )
                .unwrap_or(&[]),
        }
    }

    pub fn fields<'a>(
        &mut self,
        node: &'a Node,
        what: &'static str,
        known: &[&'static str],
    ) -> Fields<'a> {
        let mut excused = if matches!(node.value, Value::Map(_)) {
            Vec::new()
        } else {
            known.to_vec()
        };
        for entry in self
            .entries(node)
            .iter()
            .filter(|entry| !known.contains(&entry.key.as_str()))
        {
            if self.report.is_full() {
                break;
            }
            excused.extend(nearest(&entry.key, known.iter().copied()));
            let help = suggest(&entry.key, known.iter().copied());
            self.error(
                Code::UnknownField,
                &entry.at,
                format!("{what} has no field `{}`", entry.key),
                help,
            );
        }
        Fields {
            node,
            what,
            excused,
        }
    }

    /// The value with its expressions evaluated.
    pub fn json(&mut self, node: &Node) -> Option<Json> {
        node.to_json(&mut |text, at| {
            if self.vars_unknown && text.contains("${") && text.contains("vars") {
                return None;
            }
            self.evaluator
                .expand(text, at, &self.scope)
                .map_err(|fault| self.report.add_once(fault))
                .ok()
        })
    }

    pub fn text(&mut self, node: &Node) -> Option<String> {
        if let Value::Literal(_, spelling) = &node.value {
            return Some(spelling.clone());
        }
        let text = as_text(&self.json(node)?)
            .or_else(|| self.expected(node, "a text", "give one plain value"))?;
        if text.len() > MAX_TEXT_BYTES {
            let message = format!("the text is longer than {MAX_TEXT_BYTES} bytes");
            self.report.add_once(Diagnostic::error(
                Code::TooLarge,
                &node.at,
                message,
                "shorten it",
            ));
            return None;
        }
        Some(text)
    }

    pub fn flag(&mut self, node: &Node) -> Option<bool> {
        let text = self.text(node)?;
        text.to_lowercase().parse().ok().or_else(|| {
            self.invalid(
                node,
                format!("`{text}` is not a boolean"),
                "use `true` or `false`",
            )
        })
    }

    pub fn number<T>(&mut self, node: &Node, range: RangeInclusive<T>) -> Option<T>
    where
        T: std::str::FromStr + PartialOrd + std::fmt::Display,
    {
        let text = self.text(node)?;
        text.parse()
            .ok()
            .filter(|number| range.contains(number))
            .or_else(|| {
                let help = format!(
                    "use a whole number from {} to {}",
                    range.start(),
                    range.end()
                );
                self.invalid(
                    node,
                    format!("`{text}` is not a number that fits here"),
                    help,
                )
            })
    }

    pub fn size(&mut self, node: &Node) -> Option<u64> {
        let text = self.text(node)?;
        let size = schema::parse_bytes(&text);
        size.or_else(|| {
            self.invalid(
                node,
                format!("`{text}` is not a size"),
                "write it like `20GiB` or `500MB`",
            )
        })
    }

    /// A bare number counts as seconds.
    pub fn duration(&mut self, node: &Node) -> Option<Duration> {
        let text = self.text(node)?;
        let duration = text
            .parse()
            .map(Duration::from_secs)
            .or_else(|_| humantime::parse_duration(&text))
            .ok();
        duration.or_else(|| {
            self.invalid(
                node,
                format!("`{text}` is not a duration"),
                "write it like `30s` or `5m`",
            )
        })
    }

    pub fn choice<T: Copy>(&mut self, node: &Node, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text(node)?;
        let found = choices
            .iter()
            .find(|(name, _)| *name == text)
            .map(|(_, value)| *value);
        let help = || suggest(&text, choices.iter().map(|(name, _)| *name));
        found.or_else(|| self.invalid(node, format!("`{text}` is not allowed here"), help()))
    }

    /// A name that is safe in a container name, a path and a URL.
    pub fn name<T: From<String>>(&mut self, node: &Node) -> Option<T> {
        let text = self.text(node)?;
        if is_word(&text, "-_.") && text.len() <= 63 {
            return Some(text.into());
        }
        let help =
            "use up to 63 ASCII letters, digits, `-`, `_` and `.`, starting with a letter or digit";
        self.invalid(node, format!("`{text}` is not a valid name"), help)
    }

    pub fn image(&mut self, node: &Node) -> Option<ImageRef> {
        let text = self.text(node)?;
        if text.parse::<oci_spec::distribution::Reference>().is_ok() {
            return Some(text.into());
        }
        self.invalid(
            node,
            format!("`{text}` is not an image name"),
            "write it like `cubefs/cfs-server:v3.5.3`, in lower case and with no scheme",
        )
    }

    pub fn path(&mut self, node: &Node) -> Option<HostPath> {
        let text = self.text(node)?;
        match HostPath::parse(&text) {
            Ok(path) => Some(path),
            Err(cause) => self.invalid(
                node,
                format!("the path `{text}` {cause}"),
                "name a directory like `/data/disk0`",
            ),
        }
    }

    pub fn labels(&mut self, node: Option<&Node>) -> BTreeMap<String, String> {
        let entries = node.map(|node| self.entries(node)).unwrap_or_default();
        entries
            .iter()
            .filter_map(|entry| Some((entry.key.clone(), self.text(&entry.node)?)))
            .collect()
    }
}

pub fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}
