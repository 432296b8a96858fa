//! Reads the manifests of a commit's checkout, unless some of them may lie where the commit does not reach.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use adm_controllers::diagnostic::{Code, Diagnostic, Position};
use walkdir::WalkDir;

use crate::source::{Reading, folder};

/// Links that lead to links multiply.
const MAX_ENTRIES: usize = 200_000;
const HELP: &str = "commit the files themselves, or keep this out of the folder of manifests";

pub fn read(tree: &Path, path: &str, submodules: &BTreeSet<PathBuf>) -> Reading {
    let tree = tree.canonicalize().map_err(|cause| vec![folder::unreadable(tree, Path::new(""), cause)])?;
    let root = tree.join(path);
    let flaw = |place: &Path| match place.canonicalize().as_deref().map(|real| real.strip_prefix(&tree)) {
        Ok(Ok(inner)) if submodules.contains(inner) => Some("is a submodule, which adm does not fetch"),
        Ok(Ok(_)) => None,
        Ok(Err(_)) => Some("is a symlink that leads out of the repository"),
        Err(_) => Some("is a symlink that leads nowhere"),
    };
    let refuse = |code, at, message, help| Err(vec![Diagnostic::error(code, &at, message, help)]);
    if !root.is_dir() {
        let why = match submodules.iter().any(|submodule| Path::new(path).starts_with(submodule)) {
            true => format!("`{path}` lies in a submodule, which adm does not fetch"),
            false => format!("the commit has no folder `{path}`"),
        };
        return refuse(Code::NoManifests, Position::folder(), why, "push the folder back, or give another `--path`");
    }
    let relative = |place: &Path| place.strip_prefix(&root).unwrap_or(place).to_owned();
    let entries = WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter();
    for (index, entry) in entries.filter_entry(|entry| !folder::is_hidden(&relative(entry.path()))).enumerate() {
        if index >= MAX_ENTRIES {
            let message = format!("`{path}` holds more than {MAX_ENTRIES} files");
            return refuse(Code::TooLarge, Position::folder(), message, "name a smaller folder with `--path`");
        }
        let Some(place) = entry.as_ref().map_or_else(|error| error.path(), |entry| Some(entry.path())) else {
            continue;
        };
        let inner = relative(place);
        match flaw(place).filter(|_| !folder::is_hidden(&inner)) {
            Some(flaw) if index == 0 => {
                return refuse(Code::Unreadable, Position::folder(), format!("`{path}` {flaw}"), HELP);
            }
            Some(flaw) => {
                let at = Position::start_of(&folder::file_name(&inner));
                return refuse(Code::Unreadable, at, format!("it {flaw}"), HELP);
            }
            None => {}
        }
    }
    folder::read(&root)
}
