//! Reads every manifest of a folder.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::walk::{self, Entry};
use super::{Reading, inputs};
use adm_controllers::model::diagnostic::{Code, Diagnostic, Position};
use adm_controllers::model::names::FileName;
use adm_controllers::spec::manifest::Files;

use crate::files::{LFS_POINTER, is_lfs_pointer};

pub const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_FOLDER_BYTES: usize = 32 << 20;

/// Whether adm reads the file at this path inside the folder.
pub fn is_manifest(relative: &Path) -> bool {
    let is_yaml = |extension: &OsStr| {
        ["yaml", "yml"]
            .iter()
            .any(|yaml| extension.eq_ignore_ascii_case(yaml))
    };
    !is_hidden(relative) && relative.extension().is_some_and(is_yaml)
}

pub(super) fn is_hidden(relative: &Path) -> bool {
    relative
        .iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"."))
}

/// A name that is not UTF-8 is escaped: replacing its bytes could make two files one.
pub fn file_name(relative: &Path) -> FileName {
    relative.to_str().map_or_else(
        || {
            relative
                .as_os_str()
                .as_encoded_bytes()
                .escape_ascii()
                .to_string()
                .into()
        },
        Into::into,
    )
}

pub fn read(folder: &Path) -> Reading {
    // Resolved once, so that a symlink flipped meanwhile cannot mix two folders.
    let root = folder
        .canonicalize()
        .and_then(|root| root.read_dir().map(|_| root));
    let root = root.map_err(|cause| vec![unreadable(folder, Path::new(""), cause)])?;
    let mut files = Files::new();
    let mut faults = Vec::new();
    let mut total = 0;
    for Entry {
        relative,
        file_type,
    } in walk::entries(&root, folder).map_err(|fault| vec![fault])?
    {
        let is_other_file = !is_manifest(&relative) && relative.extension().is_some();
        match file_type {
            Ok(kind) if kind.is_dir() || !is_manifest(&relative) => {}
            // Opening a pipe would block for ever.
            Ok(kind) if !kind.is_file() => {
                faults.push(unreadable(folder, &relative, "it is not a regular file"))
            }
            Ok(_) => match read_file(&root.join(&relative), folder, &relative) {
                Ok(text) => {
                    total += text.len();
                    files.insert(file_name(&relative), text);
                }
                Err(fault) => faults.push(fault),
            },
            // A dangling link that names a file of another kind is none of adm's business. Any other might be a folder.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && is_other_file => {}
            Err(cause) => faults.push(unreadable(folder, &relative, cause)),
        }
        if total > MAX_FOLDER_BYTES {
            let message = format!(
                "the manifests are larger than {} MiB in all",
                MAX_FOLDER_BYTES >> 20
            );
            return Err(vec![Diagnostic::error(
                Code::TooLarge,
                &Position::folder(),
                message,
                "keep only manifests in this folder",
            )]);
        }
    }
    inputs::add_to(&mut files, &root);
    if faults.is_empty() {
        Ok(files)
    } else {
        Err(faults)
    }
}

/// The text at `path`, which diagnostics call `relative` inside `folder`.
pub fn read_file(path: &Path, folder: &Path, relative: &Path) -> Result<String, Diagnostic> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let size = read.map_err(|cause| unreadable(folder, relative, cause))?;
    let start = Position::start_of(&file_name(relative));
    if size as u64 > MAX_FILE_BYTES {
        let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Diagnostic::error(
            Code::TooLarge,
            &start,
            message,
            "split it, or move it out of this folder",
        ));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if is_lfs_pointer(&text) => Err(Diagnostic::error(
            Code::Unreadable,
            &start,
            LFS_POINTER,
            "commit the file itself, without Git LFS",
        )),
        (text, _, false) => Ok(text.into_owned()),
        (text, encoding, true) => {
            let line = text
                .lines()
                .take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER))
                .count()
                + 1;
            let message = format!("the line is not valid {}", encoding.name());
            Err(Diagnostic::error(
                Code::Unreadable,
                &Position { line, ..start },
                message,
                "save the file as UTF-8",
            ))
        }
    }
}

pub(super) fn unreadable(folder: &Path, relative: &Path, cause: impl Display) -> Diagnostic {
    let at = if relative.as_os_str().is_empty() {
        Position::folder()
    } else {
        Position::start_of(&file_name(relative))
    };
    let message = format!("cannot read {}: {cause}", folder.join(relative).display());
    Diagnostic::error(
        Code::Unreadable,
        &at,
        message,
        "check that it exists, is readable, and is a manifest or a folder of them",
    )
}
