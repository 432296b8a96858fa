//! Reads what `fromFile` and `fromEnv` name.

use std::path::Path;

use adm_controllers::model::names::FileName;
use adm_controllers::model::reference::Source;
use adm_controllers::spec::manifest::{self, Files, input};

use crate::files::{read_small, resolve_path};

/// The error never quotes what was read.
pub fn read(source: &Source, folder: &Path) -> Result<String, String> {
    match source {
        Source::FromEnv(name) => {
            let value = std::env::vars_os()
                .find(|(known, _)| known == name.as_str())
                .ok_or("it is not set")?
                .1;
            value
                .into_string()
                .map_err(|_| "it is not valid UTF-8".into())
        }
        Source::FromFile(path) => read_small(&resolve_path(path, folder)),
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
        let is_it = |name: &FileName| {
            path.is_some() && folder.join(name.as_str()).canonicalize().ok() == path
        };
        let content = match files.extract_if(.., |name, _| is_it(name)).count() {
            0 => read(&reference.source, folder),
            _ => Err("its name makes it a manifest; end it in something other than `.yaml`".into()),
        };
        files.extend([input::entry_of(&reference, content)]);
    }
}
