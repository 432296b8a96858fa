//! `${ … }` inside a value. It runs after parsing, so it cannot change a document's structure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::{Error, ErrorKind, Expression, Value, context};
use serde_json::Value as Json;

use super::products;
use super::sandbox::{ENVIRONMENT, to_json};
use crate::model::diagnostic::{Code, Diagnostic, Position, suggest};
use crate::model::schema;
use crate::model::schema::as_text;

const MAX_LENGTH: usize = 1000;

/// What an expression can see.
#[derive(Clone)]
pub struct Scope(Value);

impl Scope {
    pub fn of(names: &Json) -> Self {
        Self(Value::from_serialize(names))
    }

    pub fn of_vars(vars: &Json) -> Self {
        Self(context! { vars })
    }

    pub fn for_instance(&self, host: &Json, replica: u32, counters: &Counters) -> Self {
        let counters = counters.clone();
        let auto_add = Value::from_function(move |counter: String, start: String| {
            // Taken as text, since a var may quote its number.
            let refusal = |_| {
                Error::new(
                    ErrorKind::InvalidOperation,
                    format!("cannot count from `{start}`"),
                )
            };
            start
                .parse()
                .map(|start| counters.next(counter, start))
                .map_err(refusal)
        });
        Self(context! { host, replica, auto_add, ..self.0.clone() })
    }

    /// The first name in `expression` that this scope lacks, and a help line for it.
    fn missing(&self, expression: &Expression<'_, '_>) -> Option<(String, String)> {
        let mut paths: Vec<_> = expression.undeclared_variables(true).into_iter().collect();
        paths.retain(|path| ENVIRONMENT.empty_state().lookup(path).is_none());
        paths.sort();
        paths.into_iter().find_map(|path| {
            let mut inside = self.0.clone();
            for part in path.split('.') {
                let Some(next) = inside
                    .get_attr(part)
                    .ok()
                    .filter(|next| !next.is_undefined())
                else {
                    let known: Vec<_> = inside
                        .try_iter()
                        .into_iter()
                        .flatten()
                        .map(|key| key.to_string())
                        .collect();
                    return Some((
                        path.clone(),
                        suggest(part, known.iter().map(String::as_str)),
                    ));
                };
                inside = next;
            }
            None
        })
    }
}

/// One host's `auto_add` counters.
#[derive(Clone, Default)]
pub struct Counters(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    given: BTreeMap<String, i64>,
    last_start: Option<i64>,
}

impl Counters {
    fn next(&self, counter: String, start: i64) -> i64 {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        counts.last_start = Some(start);
        let given = counts.given.entry(counter).or_default();
        *given += 1;
        start.saturating_add(*given - 1)
    }

    /// The `start` of the last `auto_add` since this was last asked, if there was one.
    pub fn take_start(&self) -> Option<i64> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .last_start
            .take()
    }
}

/// Evaluates expressions, compiling each once.
#[derive(Default)]
pub struct Evaluator {
    compiled: BTreeMap<String, Expression<'static, 'static>>,
}

impl Evaluator {
    /// A value that is one expression keeps its type; otherwise the pieces are joined as text.
    pub fn expand(&mut self, text: &str, at: &Position, scope: &Scope) -> Result<Json, Diagnostic> {
        let fault = |(message, help): (String, String)| {
            Diagnostic::error(Code::Expression, at, message, help)
        };
        let mut joined = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                joined.extend([before, "${"]);
                rest = after;
                continue;
            }
            let unclosed = || {
                (
                    "an expression has no closing `}`".into(),
                    "close it, or write `$${` for a literal `${`".into(),
                )
            };
            let (source, after) = split_at_closing_brace(after).ok_or_else(|| fault(unclosed()))?;
            let value = self.evaluate(source.trim(), scope).map_err(fault)?;
            if rest.len() == text.len() && before.is_empty() && after.is_empty() {
                return Ok(value);
            }
            let not_text = || {
                (
                    format!(
                        "`{}` gives {value}, which cannot be part of a text",
                        source.trim()
                    ),
                    "give a text or a number".into(),
                )
            };
            joined.extend([before, &as_text(&value).ok_or_else(|| fault(not_text()))?]);
            rest = after;
        }
        Ok((joined + rest).into())
    }

    /// Finds the mistakes of a text without evaluating it, since a branch of it may not be taken for months.
    pub fn inspect(text: &str, at: &Position, scope: Option<&Scope>) -> Result<(), Diagnostic> {
        let fault = |message: String, help: String| {
            Err(Diagnostic::error(Code::Expression, at, message, help))
        };
        for source in sources(text).filter(|source| source.len() <= MAX_LENGTH) {
            let expression = match compile(source) {
                Ok(expression) => expression,
                Err(error) => {
                    let cause = error.detail().unwrap_or_default();
                    return fault(
                        format!("`{source}` is no expression: {cause}"),
                        "write it like `config.totalMem > 8 * GiB`".into(),
                    );
                }
            };
            let is_size =
                |quoted: &&str| !quoted.contains('.') && schema::parse_bytes(quoted).is_some();
            if let Some(size) = source.split(['"', '\'']).skip(1).step_by(2).find(is_size)
                && source.contains(['<', '>'])
            {
                return fault(
                    format!("`{size}` is a text here, which is above every number"),
                    "write it like `4 * GiB`".into(),
                );
            }
            let is_guarded = ["defined", "default"]
                .iter()
                .any(|word| source.contains(word));
            if !is_guarded
                && let Some((name, help)) = scope.and_then(|scope| scope.missing(&expression))
            {
                return fault(format!("`{name}` is not defined here"), help);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, source: &str, scope: &Scope) -> Result<Json, (String, String)> {
        let failed = |cause: &dyn std::fmt::Display| {
            let help = "an expression looks like `vars.level`, `17310 + replica` or `auto_add(\"port\", 17310)`";
            (
                format!("the expression `{source}` failed: {cause}"),
                help.to_owned(),
            )
        };
        let cause_of = |error: minijinja::Error| {
            error
                .detail()
                .map_or(error.kind().to_string(), String::from)
        };
        if source.len() > MAX_LENGTH {
            return Err((
                format!("an expression is longer than {MAX_LENGTH} bytes"),
                "move parts of it to `vars`".into(),
            ));
        }
        if !self.compiled.contains_key(source) {
            self.compiled.insert(
                source.into(),
                compile(source).map_err(|error| failed(&cause_of(error)))?,
            );
        }
        let expression = &self.compiled[source];
        let cause = match expression.eval(&scope.0).and_then(|value| to_json(&value)) {
            Ok(value) => return Ok(value),
            Err(error) => cause_of(error),
        };
        Err(match scope.missing(expression) {
            Some((name, help)) => (format!("`{name}` is not defined here"), help),
            None => failed(&cause),
        })
    }
}

/// Compiling folds constants, so it needs the same confinement as evaluating.
fn compile(source: &str) -> Result<Expression<'static, 'static>, Error> {
    ENVIRONMENT.compile_expression_owned(products::confine(source))
}

/// The source of each expression in `text`.
fn sources(text: &str) -> impl Iterator<Item = &str> {
    let is_escaped = |at: usize| text[..at].ends_with('$');
    let starts = text
        .match_indices("${")
        .filter(move |(at, _)| !is_escaped(*at));
    starts.filter_map(|(at, _)| Some(split_at_closing_brace(&text[at + 2..])?.0.trim()))
}

/// Every name that the expressions in `text` read, such as `config.totalMem`.
pub fn names_in(text: &str) -> BTreeSet<String> {
    let short = sources(text).filter(|source| source.len() <= MAX_LENGTH);
    let compiled = short.flat_map(compile);
    compiled
        .flat_map(|expression| expression.undeclared_variables(true))
        .collect()
}

fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let mut quote = None;
    let mut escaped = false;
    for (index, character) in text.char_indices() {
        match (quote, character) {
            (Some(_), _) if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == character => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '{') => depth += 1,
            (None, '}') if depth == 0 => return Some((&text[..index], &text[index + 1..])),
            (None, '}') => depth -= 1,
            _ => {}
        }
    }
    None
}
