//! Changes one config value in a manifest's text, and leaves every other byte as it is.

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::node::{Node, Value};
use super::reader::Reader;
use super::{Documents, Files};
use crate::model::diagnostic::Position;
use crate::model::role::ResourceId;

/// The byte at which a position lies.
fn offset(text: &str, line: usize, column: usize) -> Option<usize> {
    let start: usize = text
        .split_inclusive('\n')
        .take(line.checked_sub(1)?)
        .map(str::len)
        .sum();
    Some(
        start
            + text
                .get(start..)?
                .chars()
                .take(column.checked_sub(1)?)
                .map(char::len_utf8)
                .sum::<usize>(),
    )
}

/// Replaces the plain or quoted value that begins at `at`.
pub fn replace(files: &Files, at: &Position, value: &str) -> Option<Files> {
    let text = files.get(&at.file)?;
    let mut events = Parser::new_from_str(text).map_while(Result::ok);
    let end = events.find_map(|(event, span)| match event {
        Event::Scalar(_, ScalarStyle::Literal | ScalarStyle::Folded, ..) => None,
        Event::Scalar(_, style, ..)
            if (span.start.line(), span.start.col() + 1) == (at.line, at.column) =>
        {
            Some((style, span.end))
        }
        _ => None,
    });
    let (start, (style, end)) = (offset(text, at.line, at.column)?, end?);
    let written = text.get(start..offset(text, end.line(), end.col() + 1)?)?;
    // The span of a quoted value takes in the comment after it.
    let length = match style {
        ScalarStyle::Plain => written.trim_end().len(),
        _ => written.get(1..)?.find(written.chars().next()?)? + 2,
    };
    splice(files, at, start..start + length, value)
}

/// Adds a key to a role group's own `config`.
pub fn add(files: &Files, group: &ResourceId, key: &str, value: &str) -> Option<Files> {
    let documents = Documents::read(files, &mut Reader::default());
    let spec = documents.by_id.get(group)?.spec.as_ref()?;
    match spec.get("config") {
        Some(config) => insert(files, config, &format!("{key}: {value}"), None),
        None => insert(
            files,
            spec,
            &format!("config: {{{key}: {value}}}"),
            Some(["config:", &format!("  {key}: {value}")]),
        ),
    }
}

/// Puts an entry first in a mapping. `block` is its form as lines, where that differs.
fn insert(files: &Files, map: &Node, entry: &str, block: Option<[&str; 2]>) -> Option<Files> {
    let (text, at) = (files.get(&map.at.file)?, &map.at);
    let Value::Map(entries) = &map.value else {
        return None;
    };
    let start = offset(text, at.line, at.column)?;
    if text.get(start..)?.starts_with('{') {
        return splice(
            files,
            at,
            start + 1..start + 1,
            &format!("{entry}{}", if entries.is_empty() { "" } else { ", " }),
        );
    }
    // The comments above the first entry are its own.
    let first = &entries.first()?.at;
    let above: Vec<_> = text.lines().take(first.line - 1).collect();
    let comments = above
        .iter()
        .rev()
        .take_while(|line| line.trim_start().starts_with('#'))
        .count();
    let start = offset(text, first.line - comments, 1)?;
    let indent = " ".repeat(first.column - 1);
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let lines = block.map_or(vec![entry], Vec::from);
    splice(
        files,
        at,
        start..start,
        &lines
            .iter()
            .map(|line| format!("{indent}{line}{newline}"))
            .collect::<String>(),
    )
}

fn splice(files: &Files, at: &Position, range: std::ops::Range<usize>, new: &str) -> Option<Files> {
    let mut files = files.clone();
    files.get_mut(&at.file)?.replace_range(range, new);
    Some(files)
}
