//! The proposal's `<<…>>` templates, which are Go's with other delimiters, as `${ … }` expressions.

use serde_json::json;

use super::source::Source;
use super::tree;
use crate::model::diagnostic::{Code, Diagnostic, Position, suggest};
use crate::model::schema::as_text;
use crate::spec::manifest::Node;
use crate::spec::manifest::node::{Entry, Value};

const FORMS: &str = "adm converts `<<.name>>`, `<<auto_add \"counter\" START>>` and quoted texts; write the value out";
/// Bounds what writing out vars can add to the output.
const LONGEST_INLINED: usize = 255;

/// What is wrong, and how to mend it.
type Fault = (String, String);

/// Converts values that may hold templates.
#[derive(Clone, Copy)]
pub enum Templates<'a> {
    /// With the topology's `vars`, if it has any.
    Reading(Option<&'a Node>),
    /// Inside `vars`, where a manifest allows no expression.
    Refused,
}

#[derive(Clone)]
enum Piece<'a> {
    Text(String),
    /// The expression that reads it, and its value.
    Var(String, &'a Node),
    Call(String),
}

impl Piece<'_> {
    /// A var whose value is `wanted` becomes that value.
    fn inlined(self, wanted: impl Fn(&str) -> bool) -> Self {
        match self {
            Self::Var(
                _,
                Node {
                    value: Value::Text(value) | Value::Literal(_, value),
                    ..
                },
            ) if value.len() <= LONGEST_INLINED && wanted(value) => Self::Text(value.clone()),
            other => other,
        }
    }
}

impl<'a> Templates<'a> {
    /// Any value, at any depth.
    pub fn value(self, node: &Node, source: &mut Source) -> Option<Node> {
        let value = match &node.value {
            Value::Null | Value::Literal(..) => node.value.clone(),
            Value::Text(text) => Value::Text(join(&self.pieces(text, &node.at, source)?)),
            Value::List(items) => Value::List(
                items
                    .iter()
                    .filter_map(|item| self.value(item, source))
                    .collect(),
            ),
            Value::Map(entries) => Value::Map(
                entries
                    .iter()
                    .filter_map(|entry| self.entry(entry, source))
                    .collect(),
            ),
        };
        Some(Node {
            at: node.at.clone(),
            value,
        })
    }

    pub fn entry(self, Entry { key, at, node }: &Entry, source: &mut Source) -> Option<Entry> {
        if key.contains("<<") {
            return source.invalid(
                at,
                format!("the key `{key}` holds a template"),
                "write the key out",
            );
        }
        Some(Entry {
            key: key.clone(),
            at: at.clone(),
            node: self.value(node, source)?,
        })
    }

    /// A name, a port or a count, as it is spelt.
    pub fn word(self, node: &Node, source: &mut Source) -> Option<Node> {
        let text = source.text(node)?;
        Some(tree::word(
            &node.at,
            &join(&self.pieces(text, &node.at, source)?),
        ))
    }

    /// For a manifest's own name, which is read before any var is known.
    pub fn written_out(self, node: &Node, source: &mut Source) -> Option<Node> {
        let text = source.text(node)?;
        let pieces = self.pieces(text, &node.at, source)?;
        let pieces: Vec<_> = pieces
            .into_iter()
            .map(|piece| piece.inlined(|_| true))
            .collect();
        Some(tree::word(&node.at, &join(&pieces)))
    }

    /// The two sides of the last colon that is not part of a template.
    pub fn split_at_colon(
        self,
        node: &Node,
        source: &mut Source,
    ) -> Option<(String, Option<String>)> {
        let text = source.text(node)?;
        let pieces = self.pieces(text, &node.at, source)?;
        let pieces: Vec<_> = pieces
            .into_iter()
            .map(|piece| piece.inlined(|value| value.contains(':')))
            .collect();
        let colon = pieces
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, piece)| match piece {
                Piece::Text(text) => Some((index, text.rsplit_once(':')?)),
                _ => None,
            });
        let Some((index, (before, after))) = colon else {
            return Some((join(&pieces), None));
        };
        let left = [&pieces[..index], &[Piece::Text(before.into())]].concat();
        let right = [
            &[Piece::Text(after.trim_start().into())],
            &pieces[index + 1..],
        ]
        .concat();
        Some((join(&left), Some(join(&right))))
    }

    fn pieces(self, text: &str, at: &Position, source: &mut Source) -> Option<Vec<Piece<'a>>> {
        let report = |(message, help)| {
            source
                .report
                .add(Diagnostic::error(Code::Expression, at, message, help))
        };
        self.parse(text).map_err(report).ok()
    }

    fn parse(self, mut rest: &str) -> Result<Vec<Piece<'a>>, Fault> {
        let mut pieces = Vec::new();
        while let Some((before, after)) = rest.split_once("<<") {
            let unclosed = || {
                let help = "close it and its quotes, or write `<<\"<<\">>` for a literal `<<`";
                ("a template has no closing `>>`".into(), help.into())
            };
            let (words, after) = words(after).ok_or_else(unclosed)?;
            // `<<- ` and ` ->>` take the white space beside them.
            let (before, words) = words
                .strip_prefix(&["-"])
                .map_or((before, &*words), |words| (before.trim_end(), words));
            let (after, words) = words
                .strip_suffix(&["-"])
                .map_or((after, words), |words| (after.trim_start(), words));
            pieces.extend([Piece::Text(before.into()), self.action(words)?]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(pieces)
    }

    fn action(self, words: &[&str]) -> Result<Piece<'a>, Fault> {
        let unknown = || {
            (
                format!("the template `<<{}>>` cannot be converted", words.join(" ")),
                FORMS.to_owned(),
            )
        };
        let operand = |word: &str| match word.strip_prefix('.') {
            Some(path) => self.var(path),
            None if word.parse::<i64>().is_ok() => Ok(Piece::Text(word.into())),
            None => unquote(word).map(Piece::Text).ok_or_else(unknown),
        };
        match *words {
            [word] => operand(word),
            ["auto_add", counter, start] | [start, "|", "auto_add", counter] => {
                let counter = match operand(counter)? {
                    Piece::Text(name) => json!(name).to_string(),
                    Piece::Var(expression, _) | Piece::Call(expression) => expression,
                };
                let start = first_count(operand(start)?).ok_or_else(|| {
                    (
                        format!("`auto_add` cannot count from `{start}`"),
                        "start it at a whole number".into(),
                    )
                })?;
                Ok(Piece::Call(format!("auto_add({counter}, {start})")))
            }
            _ => Err(unknown()),
        }
    }

    fn var(self, path: &str) -> Result<Piece<'a>, Fault> {
        let missing = |help| (format!("`.{path}` has no value in `vars`"), help);
        let mut found = match self {
            Self::Reading(vars) => {
                vars.ok_or_else(|| missing("add `vars:` to the topology".into()))?
            }
            Self::Refused => {
                return Err((
                    format!("a var cannot use `.{path}`"),
                    "write the value out".into(),
                ));
            }
        };
        let mut expression = String::from("vars");
        for name in path.split('.') {
            let Some(node) = found.get(name) else {
                let known = match &found.value {
                    Value::Map(entries) => entries.as_slice(),
                    _ => &[],
                };
                let with_value = known
                    .iter()
                    .filter(|entry| !matches!(entry.node.value, Value::Null));
                return Err(missing(suggest(
                    name,
                    with_value.map(|entry| entry.key.as_str()),
                )));
            };
            let plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
                && name
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            expression += &if plain {
                format!(".{name}")
            } else {
                format!("[{}]", json!(name))
            };
            found = node;
        }
        Ok(Piece::Var(expression, found))
    }
}

/// The words of a template up to its `>>`, and the text after that.
fn words(mut rest: &str) -> Option<(Vec<&str>, &str)> {
    let mut words = Vec::new();
    loop {
        rest = rest.trim_start();
        if let Some(after) = rest.strip_prefix(">>") {
            return Some((words, after));
        }
        let length = match rest.chars().next()? {
            '|' => 1,
            '`' => rest[1..].find('`')? + 2,
            '"' => {
                let mut texts = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                texts.next()?.ok().map(|_| texts.byte_offset())?
            }
            _ => {
                let ends = |&(index, letter): &(usize, char)| {
                    letter.is_whitespace() || letter == '|' || rest[index..].starts_with(">>")
                };
                rest.char_indices().find(ends)?.0
            }
        };
        let (word, after) = rest.split_at_checked(length)?;
        words.push(word);
        rest = after;
    }
}

fn unquote(word: &str) -> Option<String> {
    let raw = word
        .strip_prefix('`')
        .and_then(|word| word.strip_suffix('`'));
    raw.map(String::from)
        .or_else(|| serde_json::from_str(word).ok())
}

/// The `start` of an `auto_add`, if it is a whole number.
fn first_count(start: Piece<'_>) -> Option<String> {
    match start {
        Piece::Text(text) => text.parse::<i64>().ok().map(|number| number.to_string()),
        Piece::Var(expression, node) => as_text(&node.verbatim())?
            .parse::<i64>()
            .ok()
            .map(|_| expression),
        Piece::Call(expression) => Some(expression),
    }
}

/// As a manifest's value.
fn join(pieces: &[Piece<'_>]) -> String {
    let (mut joined, mut literal) = (String::new(), String::new());
    for piece in pieces {
        match piece {
            Piece::Text(text) => literal += text,
            Piece::Var(expression, _) | Piece::Call(expression) => {
                // A `$` before an expression would escape it.
                let (text, dollars) = literal.split_at(literal.trim_end_matches('$').len());
                let prefix = if dollars.is_empty() {
                    String::new()
                } else {
                    format!("${{ \"{dollars}\" }}")
                };
                joined += &format!("{}{prefix}${{ {expression} }}", tree::escape(text));
                literal.clear();
            }
        }
    }
    joined + &tree::escape(&literal)
}
