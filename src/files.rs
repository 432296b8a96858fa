//! Files on this machine that a manifest or a flag names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 64 << 10;
pub const LFS_POINTER: &str = "it is a Git LFS pointer, not the file that it stands for";

pub fn is_lfs_pointer(text: &str) -> bool {
    ["git-lfs", "hawser"]
        .iter()
        .any(|name| text.starts_with(&format!("version https://{name}.github.com/spec/")))
}

/// A path from a manifest: `~` is the home directory, and a relative one lies in the manifests' folder.
pub fn resolve_path(written: &str, folder: &Path) -> PathBuf {
    match (written.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => folder.join(written),
    }
}

/// A small file that may hold a secret, which the error never quotes.
pub fn read_small(path: &Path) -> Result<String, String> {
    // Opening a pipe would block for ever.
    if !path
        .metadata()
        .map_err(|cause| cause.to_string())?
        .is_file()
    {
        return Err("it is not a regular file".into());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| cause.to_string())?;
    match encoding_rs::UTF_8.decode(&bytes) {
        _ if bytes.len() as u64 > MAX_BYTES => {
            Err(format!("it is larger than {} KiB", MAX_BYTES >> 10))
        }
        (text, _, false) if is_lfs_pointer(&text) => Err(LFS_POINTER.into()),
        (text, _, false) => Ok(text.into()),
        (_, encoding, true) => Err(format!("it is not valid {}", encoding.name())),
    }
}
