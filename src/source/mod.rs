//! Where manifests come from: a folder, read whole and watched.

pub mod folder;
pub mod inputs;
pub mod watch;

use adm_controllers::diagnostic::Diagnostic;
use adm_controllers::manifest::Files;

/// The whole source, or why it could not be read whole.
pub type Reading = Result<Files, Vec<Diagnostic>>;
