//! Where each value of a YAML file lies. serde_yaml keeps no positions, so a second parser finds them.

use std::collections::BTreeMap;
use std::rc::Rc;

use saphyr_parser::{Event, Marker, Parser};

use crate::model::diagnostic::{Code, Diagnostic, Position};
use crate::model::names::FileName;

const MAX_DEPTH: usize = 32;
/// Counted with aliases expanded, before anything is expanded.
const MAX_VALUES: usize = 500_000;
const MAX_SCALAR_BYTES: usize = 64 << 10;
/// A long text counts as several values, since each alias of it is a copy.
const BYTES_PER_VALUE: usize = 64;

/// The shape of one value. A mapping's children are its keys and values in turn.
pub struct Span {
    pub at: Position,
    pub spelling: String,
    pub children: Vec<Rc<Span>>,
    values: usize,
    depth: usize,
}

/// One tree for each document.
pub fn find(file: &FileName, text: &str) -> Result<Vec<Rc<Span>>, Diagnostic> {
    let position = |mark: &Marker| Position {
        file: file.clone(),
        line: mark.line(),
        column: mark.col() + 1,
    };
    let mut documents = Vec::new();
    let mut anchors: BTreeMap<usize, Rc<Span>> = BTreeMap::new();
    let mut open: Vec<(usize, Span)> = Vec::new();
    let mut values = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) =
            event.map_err(|error| syntax_error(&position(error.marker()), error.info(), text))?;
        let at = position(&span.start);
        let leaf = |spelling| Span {
            at: at.clone(),
            spelling,
            children: Vec::new(),
            values: 1,
            depth: 0,
        };
        let (anchor, done) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, leaf(String::new())));
                check_limits(&at, values, open.len())?;
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => match open.pop() {
                Some((anchor, span)) => (anchor, Rc::new(span)),
                None => continue,
            },
            Event::Scalar(spelling, ..) if spelling.len() > MAX_SCALAR_BYTES => {
                let message = format!("the value is longer than {} KiB", MAX_SCALAR_BYTES >> 10);
                return Err(Diagnostic::error(
                    Code::TooLarge,
                    &at,
                    message,
                    "shorten it",
                ));
            }
            Event::Scalar(spelling, _, anchor, _) => {
                let extra = spelling.len() / BYTES_PER_VALUE;
                values += extra;
                (
                    anchor,
                    Rc::new(Span {
                        values: 1 + extra,
                        ..leaf(spelling.into_owned())
                    }),
                )
            }
            Event::Alias(anchor) => {
                let target = anchors
                    .get(&anchor)
                    .ok_or_else(|| syntax_error(&at, "an alias contains itself", text))?;
                values += target.values;
                (0, target.clone())
            }
            _ => continue,
        };
        values += 1;
        check_limits(&at, values, open.len() + done.depth)?;
        // The parser numbers anchors from 1.
        if anchor != 0 {
            anchors.insert(anchor, done.clone());
        }
        match open.last_mut() {
            Some((_, parent)) => {
                parent.values += done.values;
                parent.depth = parent.depth.max(done.depth + 1);
                parent.children.push(done);
            }
            None => documents.push(done),
        }
    }
    Ok(documents)
}

fn check_limits(at: &Position, values: usize, depth: usize) -> Result<(), Diagnostic> {
    let message = if values > MAX_VALUES {
        format!(
            "the file holds more than {MAX_VALUES} values, or as much text, once its aliases are expanded"
        )
    } else if depth > MAX_DEPTH {
        format!("values are nested more than {MAX_DEPTH} deep")
    } else {
        return Ok(());
    };
    Err(Diagnostic::error(
        Code::TooLarge,
        at,
        message,
        "split the file, or use fewer aliases and levels",
    ))
}

pub fn syntax_error(at: &Position, cause: &str, text: &str) -> Diagnostic {
    let line = text
        .lines()
        .nth(at.line.saturating_sub(1))
        .unwrap_or_default();
    // The parser stumbles only on the line after a no-break space.
    let mut nearby = text.lines().take(at.line).skip(at.line.saturating_sub(2));
    let help = if !text.contains("apiVersion") && text.lines().nth(1).is_some() {
        super::IGNORE_IT
    } else if nearby.any(|line| line.contains('\u{a0}')) {
        "this line or the one before holds a no-break space (U+00A0); type a plain space instead"
    } else if line.contains("${") {
        "inside { } or [ ], put a value that holds an expression in quotes"
    } else if line.contains('\t') {
        "indent with spaces, not tabs"
    } else {
        "check the indentation, quotes and brackets here and on the line before"
    };
    Diagnostic::error(
        Code::Syntax,
        at,
        format!("this is not valid YAML: {cause}"),
        help,
    )
}
