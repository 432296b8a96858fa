//! `adm completions` and `adm man`, and the examples that every `--help` ends with.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

use super::output::say;

/// One a line. Each is shown for its command, and the first of a command also for those above it.
const EXAMPLES: &str = include_str!("examples.txt");

/// `path` is how the command is called, as in `adm op`.
pub fn with_examples(command: Command, path: &str) -> Command {
    let below: Vec<_> = command
        .get_subcommands()
        .map(|inner| format!("{path} {}", inner.get_name()))
        .collect();
    let calls = |path: &str, line: &str| format!("{line} ").starts_with(&format!("{path} "));
    let own = EXAMPLES
        .lines()
        .filter(|line| calls(path, line) && !below.iter().any(|inner| calls(inner, line)));
    let borrowed = below
        .iter()
        .filter_map(|inner| EXAMPLES.lines().find(|line| calls(inner, line)));
    let lines: String = own
        .chain(borrowed.take(4))
        .map(|line| format!("\n  {line}"))
        .collect();
    command
        .after_help(format!("Examples:{lines}"))
        .mut_subcommands(|inner| {
            let path = format!("{path} {}", inner.get_name());
            with_examples(inner, &path)
        })
}

pub fn completions(mut command: Command, shell: Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "adm", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub fn man_pages(command: Command, directory: &Path) -> Result<()> {
    let written = std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(command, directory));
    written.with_context(|| format!("cannot write to {}", directory.display()))?;
    say(format!("Wrote the man pages to {}.", directory.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::command;

    #[track_caller]
    fn assert_parses(line: &str) {
        let words = shell_words::split(line).unwrap();
        let words = words
            .iter()
            .take_while(|word| !["&", ">", "|"].contains(&word.as_str()));
        command()
            .try_get_matches_from(words)
            .unwrap_or_else(|error| panic!("{line}\n{error}"));
    }

    #[test]
    fn every_command_has_an_example_and_every_example_is_valid() {
        let mut commands = vec![command()];
        while let Some(next) = commands.pop() {
            assert!(
                next.get_after_help()
                    .unwrap()
                    .to_string()
                    .contains("\n  adm "),
                "{} has none",
                next.get_name()
            );
            commands.extend(next.get_subcommands().cloned());
        }
        EXAMPLES.lines().for_each(assert_parses);
    }

    #[test]
    fn every_command_that_the_manual_shows_is_valid() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let pages = root
            .join("docs")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .chain([root.join("README.md")]);
        let text: String = pages
            .filter(|path| path.extension().is_some_and(|it| it == "md"))
            .map(|path| std::fs::read_to_string(path).unwrap())
            .collect();
        let blocks = text
            .split("```sh\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next());
        let lines: Vec<_> = blocks
            .flat_map(str::lines)
            .filter(|line| line.starts_with("adm "))
            .collect();
        assert!(lines.len() > 30, "{lines:?}");
        lines.into_iter().for_each(assert_parses);
    }
}
