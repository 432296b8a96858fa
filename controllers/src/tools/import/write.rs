//! Writes manifests as YAML and validates that text, placing what is found in the input.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::tree::Manifest;
use crate::kinds::resolve::{self, Past, Resolved};
use crate::model::diagnostic::{Code, Diagnostic, Position, Report};
use crate::model::names::FileName;
use crate::model::role::Kind;
use crate::spec::manifest::node::Value;
use crate::spec::manifest::{Files, Node, to_yaml, yaml};

/// `None` if they are not valid.
pub fn checked(manifests: &[Manifest], report: &mut Report) -> Option<Files> {
    let mut by_file: BTreeMap<FileName, Vec<&Node>> = BTreeMap::new();
    for Manifest { kind, document } in manifests {
        let plural = if *kind == Kind::Cluster { "" } else { "s" };
        by_file
            .entry(format!("{kind}{plural}.yaml").to_lowercase().into())
            .or_default()
            .push(document);
    }
    let mut origins = Origins {
        places: BTreeMap::new(),
        start: &manifests.first()?.document.at,
    };
    let mut files = Files::new();
    for (file, documents) in by_file {
        let plain: Vec<_> = documents.iter().map(|document| Plain(document)).collect();
        let text = match plain.iter().map(to_yaml).collect::<Result<Vec<_>, _>>() {
            Ok(texts) => texts.join("---\n"),
            Err(cause) => {
                let message = format!("cannot write {file}: {cause}");
                report.add(Diagnostic::error(
                    Code::InvalidValue,
                    origins.start,
                    message,
                    "simplify the input",
                ));
                return None;
            }
        };
        // Validation reports whatever goes wrong here.
        let written = yaml::parse(&file, &text, &mut Report::default()).unwrap_or_default();
        written
            .iter()
            .zip(documents)
            .for_each(|(written, meant)| origins.learn(written, meant));
        files.insert(file, text);
    }
    let Resolved {
        blueprint,
        diagnostics,
    } = resolve::resolve(&files, &Past::default());
    for found in diagnostics {
        let [message, help] = [&found.message, &found.help].map(|text| origins.replace_in(text));
        report.add(Diagnostic {
            at: origins.of(&found.at),
            message,
            help,
            ..found
        });
    }
    blueprint.map(|_| files)
}

/// Where in the input each place of the output comes from.
struct Origins<'a> {
    /// By the place as a message spells it.
    places: BTreeMap<String, &'a Position>,
    /// Stands in for a place that has no origin.
    start: &'a Position,
}

impl<'a> Origins<'a> {
    fn learn(&mut self, written: &Node, meant: &'a Node) {
        self.places.insert(written.at.to_string(), &meant.at);
        match (&written.value, &meant.value) {
            (Value::List(written), Value::List(meant)) => {
                written
                    .iter()
                    .zip(meant)
                    .for_each(|(written, meant)| self.learn(written, meant));
            }
            (Value::Map(written), Value::Map(meant)) => {
                for (written, meant) in written.iter().zip(meant) {
                    self.places.insert(written.at.to_string(), &meant.at);
                    self.learn(&written.node, &meant.node);
                }
            }
            _ => {}
        }
    }

    fn of(&self, at: &Position) -> Position {
        self.places
            .get(&at.to_string())
            .copied()
            .unwrap_or(self.start)
            .clone()
    }

    /// A message about a clash also names the other place.
    fn replace_in(&self, text: &str) -> String {
        let replace = |word: &str| {
            let place = word.trim_matches(|letter: char| !letter.is_ascii_alphanumeric());
            self.places.get(place).map_or(word.into(), |origin| {
                word.replace(place, &origin.to_string())
            })
        };
        text.split(' ').map(replace).collect::<Vec<_>>().join(" ")
    }
}

/// Keeps the order of keys, which JSON's maps do not.
struct Plain<'a>(&'a Node);

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0.value {
            Value::Null => serializer.serialize_unit(),
            Value::Literal(value, _) => value.serialize(serializer),
            Value::Text(text) => serializer.serialize_str(text),
            Value::List(items) => serializer.collect_seq(items.iter().map(Plain)),
            Value::Map(entries) => {
                serializer.collect_map(entries.iter().map(|entry| (&entry.key, Plain(&entry.node))))
            }
        }
    }
}
