//! Shows mistakes in manifests, with the lines that they are on.

use adm_controllers::model::diagnostic::{Code, Diagnostic, Position};
use adm_controllers::model::role::Role;
use adm_controllers::model::schema;
use adm_controllers::spec::manifest::Files;

use super::output::note;

/// A longer line is of no help on a terminal.
const LONGEST_QUOTE: usize = 200;

fn may_hold_secret(line: &str) -> bool {
    line.split(|letter: char| !letter.is_alphanumeric())
        .any(|word| schema::secret_meant_by(Role::Master, word).is_some())
}

pub fn render(diagnostics: &[Diagnostic], files: &Files) -> String {
    let one = |Diagnostic {
                   at,
                   level,
                   code,
                   message,
                   help,
               }: &Diagnostic| {
        let place = if *at == Position::folder() {
            String::new()
        } else {
            format!("{at}: ")
        };
        let line = match code {
            Code::InlineSecret => None,
            _ => files
                .get(&at.file)
                .and_then(|text| text.lines().nth(at.line.checked_sub(1)?)),
        };
        let quote = line
            .filter(|line| line.len() <= LONGEST_QUOTE && !may_hold_secret(line))
            .map_or(String::new(), |line| {
                format!(
                    "  | {}\n  | {:>column$}\n",
                    line.replace(char::is_control, " "),
                    "^",
                    column = at.column.min(LONGEST_QUOTE)
                )
            });
        format!("{place}{level}[{code}]: {message}\n{quote}  help: {help}\n\n")
    };
    diagnostics.iter().map(one).collect()
}

/// For commands whose result is something else.
pub fn warn(diagnostics: &[Diagnostic], files: &Files) {
    if !diagnostics.is_empty() {
        note(render(diagnostics, files).trim_end());
    }
}
