//! What the local Docker knows of an image.

use crate::command::{Run, command};

/// Records what an image was made from. One that is up to date is never made again, as that
/// would change its id under a test that runs in another process.
pub(crate) const SOURCE_LABEL: &str = "adm.rig.source";

pub(crate) fn is_made_from(name: &str, source: &str) -> bool {
    let label = format!("{{{{index .Config.Labels {SOURCE_LABEL:?}}}}}");
    inspect(name, &label).is_ok_and(|recorded| recorded == source)
}

pub(crate) fn inspect(name: &str, format: &str) -> Result<String, String> {
    command("docker", &["image", "inspect", "--format", format, name]).try_run()
}
