//! CubeFS's config keys. CubeFS reads a value of the wrong JSON type as empty, without a word,
//! so people write natural values and adm renders the type that is really read.

mod table;

use serde_json::{Value as Json, json};

use crate::diagnostic::{Code, Diagnostic, Position, Report, nearest, suggest};
use crate::manifest::as_text;
use crate::names::HostPath;
use crate::role::Role;

pub use table::keys;

/// The JSON type that CubeFS reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    String,
    Number,
    Bool,
    Array,
}

/// What a person may write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Text,
    OneOf(&'static [&'static str]),
    Whole(i64, i64),
    /// Above 0, at most 1.
    Fraction,
    /// `8GiB`, or a number of bytes.
    Bytes,
    Flag,
    List,
    /// A port that the server listens on, from this number up.
    Port(u16),
    Directory,
    /// `1` or `SSD`, `2` or `HDD`.
    Media,
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub wire: Wire,
    pub shape: Shape,
    /// For a key that adm derives and users may not set: where to change it instead.
    pub derived_from: Option<&'static str>,
    /// Cannot change once the cluster holds data.
    pub fixed: bool,
}

pub fn key(role: Role, name: &str) -> Option<&'static Key> {
    keys(role).find(|key| key.name == name)
}

/// Whether a manifest may set `name`. An unknown key is passed through, with a warning.
pub(crate) fn admit_key(role: Role, name: &str, at: &Position, report: &mut Report) -> bool {
    let derived = key(role, name).map_or_else(|| table::derived_elsewhere(name), |key| key.derived_from);
    if let Some(origin) = derived {
        let message = format!("`{name}` cannot be set: adm derives it from {origin}");
        report.add(Diagnostic::error(Code::DerivedKey, at, message, format!("remove it, and change {origin} instead")));
    } else if key(role, name).is_none() {
        let message = format!("adm knows no {role} key `{name}`; it is passed to CubeFS as written");
        let help = match nearest(name, keys(role).map(|key| key.name)) {
            Some(known) => format!("did you mean `{known}`?"),
            None => "check its spelling and JSON type: CubeFS ignores a wrong one".into(),
        };
        report.add(Diagnostic::warning(Code::UnknownKey, at, message, help));
    }
    derived.is_none()
}

pub fn parse_bytes(text: &str) -> Option<u64> {
    parse_size::parse_size(text).ok().filter(|bytes| i64::try_from(*bytes).is_ok())
}

impl Key {
    /// The value as CubeFS reads it, or how to mend it.
    pub fn render(&self, value: &Json) -> Result<Json, String> {
        let natural = self.shape.read(value).ok_or_else(|| self.shape.help(value))?;
        Ok(match (self.wire, natural) {
            (Wire::String, Json::Number(number)) => number.to_string().into(),
            (_, natural) => natural,
        })
    }
}

impl Shape {
    fn read(self, value: &Json) -> Option<Json> {
        let text = as_text(value);
        let lower = text.as_ref().map(|text| text.trim().to_lowercase());
        let whole = |min: i64, max: i64| {
            lower.as_ref()?.parse().ok().filter(|n| (min..=max).contains(n)).map(|n: i64| json!(n))
        };
        match self {
            Self::Text => text.map(Json::from),
            Self::OneOf(choices) => lower.filter(|word| choices.contains(&word.as_str())).map(Json::from),
            Self::Whole(min, max) => whole(min, max),
            Self::Port(min) => whole(min.into(), u16::MAX.into()),
            Self::Fraction => lower?.parse().ok().filter(|share: &f64| *share > 0.0 && *share <= 1.0).map(Json::from),
            Self::Bytes => parse_bytes(&text?).map(Json::from),
            Self::Flag => lower?.parse::<bool>().ok().map(Json::from),
            Self::List => value.as_array()?.iter().map(|item| as_text(item).map(Json::from)).collect(),
            Self::Directory => HostPath::parse(&text?).ok().map(|path| json!(path)),
            Self::Media => match lower?.as_str() {
                "1" | "ssd" => Some(json!(1)),
                "2" | "hdd" => Some(json!(2)),
                _ => None,
            },
        }
    }

    fn help(self, value: &Json) -> String {
        match self {
            Self::Text => "give one plain value".into(),
            Self::OneOf(choices) => suggest(&as_text(value).unwrap_or_default(), choices.iter().copied()),
            Self::Whole(min, i64::MAX) => format!("use a whole number from {min}"),
            Self::Whole(min, max) => format!("use a whole number from {min} to {max}"),
            Self::Port(min) => format!("use a port from {min} to 65535"),
            Self::Fraction => "use a number above 0 and at most 1".into(),
            Self::Bytes => "give a size like `8GiB`".into(),
            Self::Flag => "use `true` or `false`".into(),
            Self::List => "give a list of texts, like `[a, b]`".into(),
            Self::Directory => "give an absolute path with no `:` or `..`".into(),
            Self::Media => "use `1` (or `SSD`) or `2` (or `HDD`)".into(),
        }
    }
}
