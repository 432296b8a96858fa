//! Reads the manifests of a commit's checkout, unless some of them may lie where the commit does not reach.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::source::walk::{self, Entry};
use crate::source::{Reading, folder};
use adm_controllers::model::diagnostic::{Code, Diagnostic, Position};
const HELP: &str = "commit the files themselves, or name this in `.admignore`";

pub fn read(tree: &Path, path: &str, submodules: &BTreeSet<PathBuf>) -> Reading {
    let tree = tree
        .canonicalize()
        .map_err(|cause| vec![folder::unreadable(tree, Path::new(""), cause)])?;
    let root = tree.join(path);
    let flaw = |place: &Path| match place
        .canonicalize()
        .as_deref()
        .map(|real| real.strip_prefix(&tree))
    {
        Ok(Ok(inner)) if submodules.contains(inner) => {
            Some("is a submodule, which adm does not fetch")
        }
        Ok(Ok(_)) => None,
        Ok(Err(_)) => Some("is a symlink that leads out of the repository"),
        Err(_) => Some("is a symlink that leads nowhere"),
    };
    let refuse = |code, at, message, help| Err(vec![Diagnostic::error(code, &at, message, help)]);
    if !root.is_dir() {
        let is_inside = |submodule| Path::new(path).starts_with(submodule);
        let why = if submodules.iter().any(is_inside) {
            format!("`{path}` lies in a submodule, which adm does not fetch")
        } else {
            format!("the commit has no folder `{path}`")
        };
        return refuse(
            Code::NoManifests,
            Position::folder(),
            why,
            "push the folder back, or give another `--path`",
        );
    }
    if let Some(flaw) = flaw(&root) {
        return refuse(
            Code::Unreadable,
            Position::folder(),
            format!("`{path}` {flaw}"),
            HELP,
        );
    }
    for Entry { relative, .. } in
        walk::entries(&root, Path::new(path)).map_err(|fault| vec![fault])?
    {
        let ignores =
            Some(relative.join(walk::IGNORE_FILE)).filter(|file| root.join(file).is_symlink());
        for inner in [relative].into_iter().chain(ignores) {
            if let Some(flaw) = flaw(&root.join(&inner)) {
                return refuse(
                    Code::Unreadable,
                    Position::start_of(&folder::file_name(&inner)),
                    format!("it {flaw}"),
                    HELP,
                );
            }
        }
    }
    folder::read(&root)
}
