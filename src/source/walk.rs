//! Which entries of a folder adm looks at: all but dotfiles and what an `.admignore` names.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use adm_controllers::model::diagnostic::{Code, Diagnostic, Position};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use walkdir::WalkDir;

use super::folder::{file_name, is_hidden, read_file, unreadable};

pub const IGNORE_FILE: &str = ".admignore";
const MAX_ENTRIES: usize = 200_000;
/// Links that lead to links multiply the ways to a folder.
const MAX_WAYS: usize = 100;

pub struct Entry {
    /// Inside the folder; empty for the folder itself.
    pub relative: PathBuf,
    /// Of what a link leads to.
    pub file_type: io::Result<std::fs::FileType>,
}

/// In order of name. `shown` is what messages call `root`.
pub fn entries(root: &Path, shown: &Path) -> Result<Vec<Entry>, Diagnostic> {
    let mut found = Vec::new();
    let mut ways = BTreeMap::<_, usize>::new();
    let mut ignores = Vec::<Gitignore>::new();
    let mut walk = WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    while let Some(entry) = walk.next() {
        let path = entry
            .as_ref()
            .map_or_else(|error| error.path().unwrap_or(root), |entry| entry.path())
            .to_owned();
        let relative = path.strip_prefix(root).unwrap_or(&path).to_owned();
        let folder = entry
            .as_ref()
            .ok()
            .filter(|entry| entry.file_type().is_dir());
        ignores.retain(|ignore| path.starts_with(ignore.path()));
        // As in Git, the nearest file that has a say decides.
        let mut verdicts = ignores
            .iter()
            .rev()
            .map(|ignore| ignore.matched(&path, path.is_dir()));
        if is_hidden(&relative)
            || verdicts
                .find(|verdict| !verdict.is_none())
                .is_some_and(|it| it.is_ignore())
        {
            folder.inspect(|_| walk.skip_current_dir());
            continue;
        }
        if let Some(identity) = folder
            .and_then(|folder| folder.metadata().ok())
            .map(|it| (it.dev(), it.ino()))
        {
            let count = ways.entry(identity).or_default();
            *count += 1;
            if *count > MAX_WAYS {
                let message = format!(
                    "links lead to {} in more than {MAX_WAYS} ways",
                    relative.display()
                );
                return Err(too_large(message));
            }
            ignores.extend(read_ignores(&path, shown, &relative.join(IGNORE_FILE))?);
        }
        if found.len() == MAX_ENTRIES {
            return Err(too_large(format!(
                "the folder holds more than {MAX_ENTRIES} files"
            )));
        }
        let cause = |error: walkdir::Error| {
            let is_loop = io::Error::other(error.to_string());
            error.into_io_error().unwrap_or(is_loop)
        };
        found.push(Entry {
            relative,
            file_type: entry.map(|entry| entry.file_type()).map_err(cause),
        });
    }
    Ok(found)
}

fn too_large(message: String) -> Diagnostic {
    let help = format!("keep only manifests in this folder, or name the rest in `{IGNORE_FILE}`");
    Diagnostic::error(Code::TooLarge, &Position::folder(), message, help)
}

fn read_ignores(
    folder: &Path,
    shown: &Path,
    relative: &Path,
) -> Result<Option<Gitignore>, Diagnostic> {
    let path = folder.join(IGNORE_FILE);
    if path.symlink_metadata().is_err() {
        return Ok(None);
    } else if !path.is_file() {
        return Err(unreadable(shown, relative, "it is not a regular file"));
    }
    let mistake = |line, cause: ignore::Error| {
        let at = Position {
            line,
            ..Position::start_of(&file_name(relative))
        };
        Diagnostic::error(
            Code::Syntax,
            &at,
            cause.to_string(),
            "write one pattern a line, as in `.gitignore`",
        )
    };
    let mut patterns = GitignoreBuilder::new(folder);
    for (line, number) in read_file(&path, shown, relative)?.lines().zip(1..) {
        patterns
            .add_line(None, line)
            .map_err(|cause| mistake(number, cause))?;
    }
    patterns
        .build()
        .map(Some)
        .map_err(|cause| mistake(1, cause))
}
