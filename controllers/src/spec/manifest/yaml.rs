//! Text to [`Node`]s. The only module that uses serde_yaml, which is no longer maintained.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use super::node::{Entry, Node, Value};
use super::spans::{self, Span};
use crate::model::diagnostic::{Code, Diagnostic, Position, Report};
use crate::model::names::FileName;

/// Writes `value` as YAML.
pub fn to_yaml(
    value: &impl serde::Serialize,
) -> Result<String, impl std::error::Error + Send + Sync + 'static> {
    serde_yaml::to_string(value)
}

/// The documents of a file that are not empty, or `None` if it cannot be parsed.
pub fn parse(file: &FileName, text: &str, report: &mut Report) -> Option<Vec<Node>> {
    // Some editors begin a file with a byte order mark, which the two parsers read differently.
    // Joining such files leaves one at the start of a later line.
    let text = &text
        .strip_prefix('\u{feff}')
        .unwrap_or(text)
        .replace("\n\u{feff}", "\n");
    let spans = spans::find(file, text)
        .map_err(|fault| report.add(fault))
        .ok()?;
    let mut documents = Vec::new();
    for (document, span) in serde_yaml::Deserializer::from_str(text).zip(&spans) {
        match Raw::deserialize(document) {
            Ok(Raw::Scalar(Json::Null)) => {}
            Ok(raw) => documents.push(locate(raw, span, report)),
            Err(error) => {
                let at = error
                    .location()
                    .map_or(span.at.clone(), |location| Position {
                        file: file.clone(),
                        line: location.line(),
                        column: location.column(),
                    });
                report.add(spans::syntax_error(&at, &error.to_string(), text));
                return None;
            }
        }
    }
    Some(documents)
}

fn locate(raw: Raw, span: &Span, report: &mut Report) -> Node {
    let value =
        match raw {
            Raw::Scalar(Json::Null) => Value::Null,
            Raw::Scalar(Json::String(text)) => Value::Text(text),
            Raw::Scalar(literal) => Value::Literal(literal, span.spelling.clone()),
            Raw::List(items) => Value::List(
                items
                    .into_iter()
                    .zip(&span.children)
                    .map(|(item, span)| locate(item, span, report))
                    .collect(),
            ),
            Raw::Map(values) => {
                let entries = values.into_iter().zip(span.children.as_chunks().0).map(
                    |(raw, [key, value])| Entry {
                        key: key.spelling.clone(),
                        at: key.at.clone(),
                        node: locate(raw, value, report),
                    },
                );
                Value::Map(merge(entries.collect(), report))
            }
        };
    Node {
        at: span.at.clone(),
        value,
    }
}

/// Applies merge keys (`<<`), and reports keys that are given twice.
fn merge(written: Vec<Entry>, report: &mut Report) -> Vec<Entry> {
    let (merges, own): (Vec<_>, Vec<_>) = written.into_iter().partition(|entry| entry.key == "<<");
    let mut first_at: BTreeMap<String, Position> = BTreeMap::new();
    let mut entries = Vec::new();
    for entry in own {
        if let Some(first) = first_at.get(&entry.key) {
            let message = format!(
                "`{}` is given twice, here and on line {}",
                entry.key, first.line
            );
            report.add(Diagnostic::error(
                Code::DuplicateKey,
                &entry.at,
                message,
                "remove one of the two",
            ));
        } else {
            first_at.insert(entry.key.clone(), entry.at.clone());
            entries.push(entry);
        }
    }
    let sources = merges.into_iter().flat_map(|entry| match entry.node.value {
        Value::List(sources) => sources,
        _ => vec![entry.node],
    });
    for source in sources {
        let Value::Map(inherited) = source.value else {
            let help = "give it an alias of a mapping, as in `<<: *defaults`";
            report.add(Diagnostic::error(
                Code::InvalidValue,
                &source.at,
                "`<<` can only merge mappings",
                help,
            ));
            continue;
        };
        entries.extend(inherited.into_iter().filter(|entry| {
            first_at
                .insert(entry.key.clone(), entry.at.clone())
                .is_none()
        }));
    }
    entries
}

/// Unlike serde_yaml's own value, this survives a repeated key, so the pass can go on.
enum Raw {
    Scalar(Json),
    List(Vec<Raw>),
    /// Only the values: keys are taken as spelt.
    Map(Vec<Raw>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Raw, E> {
            Ok(Raw::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value with no `!tag`, and no number beyond 64 bits")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_str(&str)
    );

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Raw, E> {
        let number = serde_json::Number::from_f64(value)
            .ok_or_else(|| E::custom("the number is not finite"))?;
        Ok(Raw::Scalar(number.into()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Json::Null))
    }

    fn visit_none<E: de::Error>(self) -> Result<Raw, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Raw, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry::<String, Raw>().transpose());
        entries
            .map(|entry| Ok(entry?.1))
            .collect::<Result<_, _>>()
            .map(Raw::Map)
    }
}
