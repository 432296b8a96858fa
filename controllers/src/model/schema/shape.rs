//! What a person may write for a key, and how that is read.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytesize::ByteSize;
use serde_json::{Value as Json, json};

use crate::model::diagnostic::suggest;
use crate::model::names::HostPath;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Flag,
    /// From and to, inclusive. Beyond them CubeFS would ignore the value, or fail.
    Whole(i64, i64),
    /// `8GiB`, or a number of bytes, from this many up.
    Bytes(u64),
    /// A port that the server listens on, from this number up.
    Port(u16),
    /// `1` or `SSD`, `2` or `HDD`.
    Media,
    /// Above 0, at most 1.
    Fraction,
    Text,
    Directory,
    Directories,
    /// A JSON object, written as a mapping or as text.
    Content,
    Choice(Entries),
    /// An account's name.
    User,
    /// A key in base64.
    Password,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entries {
    pub listed: &'static [&'static str],
    /// Others may be given too. If any are listed, that gets a warning.
    pub open: bool,
    /// How many to pick, at least and at most. Exactly one is written without a list.
    pub cardinality: (usize, usize),
}

/// Shorter keys could be guessed from their fingerprint.
const SHORTEST_KEY: usize = 16;

pub fn parse_bytes(text: &str) -> Option<u64> {
    parse_size::parse_size(text)
        .ok()
        .filter(|bytes| i64::try_from(*bytes).is_ok())
}

/// A list, or one text whose items are joined by commas.
fn items(value: &Json) -> Option<Vec<String>> {
    match value {
        Json::Array(items) => items.iter().map(as_text).collect(),
        _ => Some(
            as_text(value)?
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(Into::into)
                .collect(),
        ),
    }
}

impl Entries {
    pub fn is_single(self) -> bool {
        self.cardinality == (1, 1)
    }

    fn read(self, value: &Json) -> Option<Json> {
        let pick = |item: String| {
            let listed = self
                .listed
                .iter()
                .find(|entry| entry.eq_ignore_ascii_case(item.trim()));
            listed
                .map(|entry| json!(entry))
                .or_else(|| (self.open && !item.is_empty()).then(|| json!(item)))
        };
        let mut picked: Vec<_> = items(value)?.into_iter().map(pick).collect::<Option<_>>()?;
        if !(self.cardinality.0..=self.cardinality.1).contains(&picked.len()) {
            return None;
        }
        if self.is_single() {
            picked.pop()
        } else {
            Some(picked.into())
        }
    }
}

impl Shape {
    /// Ambari's name for the type.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Flag => "boolean",
            Self::Whole(..) | Self::Bytes(_) | Self::Port(_) | Self::Media => "int",
            Self::Fraction => "float",
            Self::Text => "string",
            Self::Directory => "directory",
            Self::Directories => "directories",
            Self::Content => "content",
            Self::Choice(_) => "value-list",
            Self::User => "user",
            Self::Password => "password",
        }
    }

    /// The least and the most of a number.
    pub fn bounds(self) -> Option<(i64, i64)> {
        match self {
            Self::Whole(least, most) => Some((least, most)),
            Self::Bytes(least) => Some((least.cast_signed(), i64::MAX)),
            Self::Port(least) => Some((least.into(), u16::MAX.into())),
            Self::Media => Some((1, 2)),
            Self::Fraction => Some((0, 1)),
            _ => None,
        }
    }

    /// The value in its natural JSON type, if it is valid.
    pub fn read(self, value: &Json) -> Option<Json> {
        let text = as_text(value);
        let lower = text.as_ref().map(|text| text.trim().to_lowercase());
        let bounded = |number: i64| {
            self.bounds()
                .filter(|(least, most)| (*least..=*most).contains(&number))
                .map(|_| json!(number))
        };
        let path = |text: &str| HostPath::parse(text).ok().map(|path| json!(path));
        match self {
            Self::Flag => lower?.parse::<bool>().ok().map(Json::from),
            Self::Whole(..) | Self::Port(_) => bounded(lower?.parse().ok()?),
            Self::Bytes(_) => bounded(parse_bytes(&text?)?.cast_signed()),
            Self::Media => ["1", "ssd", "2", "hdd"]
                .iter()
                .position(|word| Some(*word) == lower.as_deref())
                .map(|at| json!(1 + at / 2)),
            Self::Fraction => lower?
                .parse()
                .ok()
                .filter(|share: &f64| *share > 0.0 && *share <= 1.0)
                .map(Json::from),
            Self::Text => text.map(Json::from),
            Self::Directory => path(&text?),
            Self::Directories => items(value)?.iter().map(|item| path(item)).collect(),
            Self::Content => text
                .map_or(Some(value.clone()), |text| serde_json::from_str(&text).ok())
                .filter(Json::is_object),
            Self::Choice(entries) => entries.read(value),
            Self::User => text
                .filter(|name| !name.is_empty() && !name.contains(char::is_whitespace))
                .map(Json::from),
            Self::Password => {
                let key = text?.trim().to_owned();
                STANDARD
                    .decode(&key)
                    .is_ok_and(|bytes| bytes.len() >= SHORTEST_KEY)
                    .then(|| key.into())
            }
        }
    }

    /// What is valid, in words.
    pub fn describe(self) -> String {
        match self {
            Self::Flag => "`true` or `false`".into(),
            Self::Whole(least, i64::MAX) => format!("a whole number from {least}"),
            Self::Whole(least, most) => format!("a whole number from {least} to {most}"),
            Self::Bytes(0) => "a size like `8GiB`".into(),
            Self::Bytes(least) => format!("a size like `8GiB`, from {}", ByteSize(least)),
            Self::Port(least) => format!("a port from {least} to 65535"),
            Self::Media => "`1` (or `SSD`) or `2` (or `HDD`)".into(),
            Self::Fraction => "a number above 0 and at most 1".into(),
            Self::Text => "one plain value".into(),
            Self::Directory => "an absolute path with no `:` or `..`".into(),
            Self::Directories => "a list of absolute paths".into(),
            Self::Content => "a JSON object".into(),
            Self::Choice(entries) if entries.is_single() => {
                format!("one of `{}`", entries.listed.join("`, `"))
            }
            Self::Choice(Entries {
                listed,
                cardinality: (least, _),
                ..
            }) => {
                let example = listed
                    .first()
                    .map_or(String::new(), |entry| format!(", like `[{entry}]`"));
                format!("a list of {least} or more texts{example}")
            }
            Self::User => "an account's name, without spaces".into(),
            Self::Password => format!("at least {SHORTEST_KEY} bytes in base64"),
        }
    }

    pub(super) fn help(self, value: &Json) -> String {
        match (self, as_text(value)) {
            (Self::Choice(entries), Some(word)) if entries.is_single() => {
                suggest(&word, entries.listed.iter().copied())
            }
            _ => format!("give {}", self.describe()),
        }
    }
}

/// A text, number or boolean as text.
pub fn as_text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
