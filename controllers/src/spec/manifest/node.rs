//! YAML values that know where they were written.

use serde_json::Value as Json;

use crate::model::diagnostic::Position;

#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// A number or boolean, with its spelling: as a label, `1.10` is not `1.1`.
    Literal(Json, String),
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub at: Position,
    pub node: Node,
}

impl Node {
    /// The value under `key`, unless it is null.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(entries) = &self.value else {
            return None;
        };
        let node = &entries.iter().find(|entry| entry.key == key)?.node;
        (!matches!(node.value, Value::Null)).then_some(node)
    }

    /// The value as JSON, with each piece of text put through `text`.
    pub fn to_json(&self, text: &mut impl FnMut(&str, &Position) -> Option<Json>) -> Option<Json> {
        match &self.value {
            Value::Null => Some(Json::Null),
            Value::Literal(value, _) => Some(value.clone()),
            Value::Text(value) => text(value, &self.at),
            Value::List(items) => all(items.iter().map(|item| item.to_json(text))).map(Json::Array),
            Value::Map(entries) => {
                let pairs = entries
                    .iter()
                    .map(|entry| Some((entry.key.clone(), entry.node.to_json(text)?)));
                all(pairs).map(|pairs| Json::Object(pairs.into_iter().collect()))
            }
        }
    }

    /// The value as written, expressions and all.
    pub fn verbatim(&self) -> Json {
        self.to_json(&mut |text, _| Some(text.into()))
            .unwrap_or_default()
    }

    /// What sort of value this is, for a message.
    pub fn describe(&self) -> String {
        match &self.value {
            Value::Null => "nothing".into(),
            Value::Text(text) if text.contains('\u{a0}') => {
                format!("`{text}`, with a no-break space (U+00A0) in it")
            }
            Value::Literal(_, text) | Value::Text(text) => format!("`{text}`"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        }
    }
}

/// Like collecting into an `Option`, but visits every item so that each reports its own mistake.
pub fn all<T>(items: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    let visited: Vec<_> = items.collect();
    visited.into_iter().collect()
}
