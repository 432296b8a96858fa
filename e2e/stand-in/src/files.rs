//! Files that survive a `kill -9`. Nothing is synced, since no test cuts the real power.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Replaces the file in one step. Its directory must exist.
pub fn write(path: &Path, content: &[u8]) -> Result<(), String> {
    let draft = path.with_extension(format!("{:x}.tmp", fastrand::u64(..)));
    fs::write(&draft, content)
        .and_then(|()| fs::rename(&draft, path))
        .map_err(|error| format!("write {}: {error}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), String> {
    write(path, &serde_json::to_vec(value).expect("plain data"))
}

/// `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, String> {
    let value = match fs::read(path) {
        Ok(content) => serde_json::from_slice(&content).map_err(|error| error.to_string()),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(error.to_string()),
    };
    let value = value.map_err(|error| format!("read {}: {error}", path.display()))?;
    Ok(Some(value))
}

pub fn create_dir(path: &Path) -> Result<(), String> {
    fs::create_dir_all(path).map_err(|error| format!("mkdir {}: {error}", path.display()))
}
