//! The operator's own file of rights.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use adm_controllers::model::diagnostic::{Diagnostic, Level};
use adm_controllers::tools::access::AccessPolicy;
use anyhow::{Context, Result, anyhow, bail, ensure};

use super::accounts::System;
use crate::source::folder;

/// Both paths are absolute.
#[derive(Clone, Debug)]
pub struct PolicyFile {
    pub path: PathBuf,
    pub manifests: PathBuf,
}

impl PolicyFile {
    /// Gives the policy and its warnings.
    pub(super) fn read(&self) -> Result<(AccessPolicy, Vec<Diagnostic>)> {
        let (path, shown) = (&self.path, self.path.display());
        let metadata = path
            .metadata()
            .with_context(|| format!("cannot read the policy {shown}"))?;
        ensure!(
            metadata.is_file(),
            "the policy {shown} is not a regular file"
        );
        ensure!(
            metadata.permissions().mode() & 0o002 == 0,
            "anyone can write the policy {shown}; run `chmod o-w` on it"
        );
        let real = path
            .canonicalize()
            .with_context(|| format!("cannot read the policy {shown}"))?;
        let is_open = |folder: &&Path| {
            folder
                .metadata()
                .is_ok_and(|it| it.permissions().mode() & 0o1002 == 0o002)
        };
        if let Some(folder) = path.ancestors().chain(real.ancestors()).find(is_open) {
            bail!(
                "anyone can replace the policy {shown}; run `chmod o-w {}`",
                folder.display()
            );
        }
        let manifests = self
            .manifests
            .canonicalize()
            .unwrap_or(self.manifests.clone());
        let is_among_manifests = |part: &Path| {
            part.canonicalize()
                .is_ok_and(|real| real.starts_with(&manifests))
        };
        ensure!(
            !path.ancestors().any(is_among_manifests),
            "the policy {shown} lies among the manifests, where their authors could grant themselves rights; move it"
        );
        let text = folder::read_file(path, Path::new(""), path)
            .map_err(|fault| anyhow!("{fault}; {}", fault.help))?;
        match AccessPolicy::read(&folder::file_name(path), &text, &System) {
            (Some(policy), warnings) => Ok((policy, warnings)),
            (None, found) => {
                let errors = found.iter().filter(|fault| fault.level == Level::Error);
                Err(anyhow!(
                    errors
                        .map(|fault| format!("{fault}; {}", fault.help))
                        .collect::<Vec<_>>()
                        .join("\n")
                ))
            }
        }
    }
}
