//! Reads what `fromFile` and `fromEnv` name.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use adm_controllers::manifest::{self, Files, Source};
use adm_controllers::names::FileName;

use super::folder::{LFS_POINTER, is_lfs_pointer};
use crate::hosts::resolve_path;

const MAX_BYTES: u64 = 64 << 10;

/// The error never quotes what was read.
pub fn read(source: &Source, folder: &Path) -> Result<String, String> {
    match source {
        Source::FromEnv(name) => {
            let value = std::env::vars_os().find(|(known, _)| known == name.as_str()).ok_or("it is not set")?.1;
            value.into_string().map_err(|_| "it is not valid UTF-8".into())
        }
        Source::FromFile(path) => read_file(&resolve_path(path, folder)),
    }
}

/// A small file that may hold a secret, which the error never quotes.
pub fn read_file(path: &Path) -> Result<String, String> {
    // Opening a pipe would block for ever.
    if !path.metadata().map_err(|cause| cause.to_string())?.is_file() {
        return Err("it is not a regular file".into());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| cause.to_string())?;
    match encoding_rs::UTF_8.decode(&bytes) {
        _ if bytes.len() as u64 > MAX_BYTES => Err(format!("it is larger than {} KiB", MAX_BYTES >> 10)),
        (text, _, false) if is_lfs_pointer(&text) => Err(LFS_POINTER.into()),
        (text, _, false) => Ok(text.into()),
        (_, encoding, true) => Err(format!("it is not valid {}", encoding.name())),
    }
}

/// `folder` is canonical.
pub fn add_to(files: &mut Files, folder: &Path) {
    for reference in manifest::references(files) {
        let path = match &reference.source {
            Source::FromFile(path) => resolve_path(path, folder).canonicalize().ok(),
            Source::FromEnv(_) => None,
        };
        // As a manifest, it would be quoted in errors and kept in the history.
        let is_it = |name: &FileName| path.is_some() && folder.join(name.as_str()).canonicalize().ok() == path;
        let content = match files.extract_if(.., |name, _| is_it(name)).count() {
            0 => read(&reference.source, folder),
            _ => Err("its name makes it a manifest; end it in something other than `.yaml`".into()),
        };
        files.extend([reference.entry(content)]);
    }
}
