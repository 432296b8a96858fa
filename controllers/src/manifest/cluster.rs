//! The Cluster manifest: settings for everything else.

use serde::{Deserialize, Serialize};

use super::node::Node;
use super::reader::Reader;
use super::ssh::SshLayer;
use crate::image::PullPolicy;
use crate::names::{ClusterName, HostPath, ImageRef};

pub const DEFAULT_IMAGE: &str = "cubefs/cfs-server:v3.5.3";
/// What `cfs-server` demands at start.
pub const DEFAULT_OPEN_FILES: u32 = 1_024_000;

pub struct ClusterSpec {
    pub name: ClusterName,
    pub image: ImageRef,
    pub data_root: HostPath,
    pub open_files: u32,
    pub ssh: SshLayer,
    pub policy: Policy,
}

/// How adm goes about its work. None of it reaches a container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub pull: PullPolicy,
    pub image_archive: Option<String>,
    pub allow_downtime: bool,
}

impl Default for ClusterSpec {
    fn default() -> Self {
        Self {
            name: "cubefs".into(),
            image: DEFAULT_IMAGE.into(),
            data_root: "/var/lib/cubefs".into(),
            open_files: DEFAULT_OPEN_FILES,
            ssh: SshLayer::default(),
            policy: Policy::default(),
        }
    }
}

impl ClusterSpec {
    /// Also gives the reader the cluster's `vars`.
    pub fn read(&mut self, spec: &Node, reader: &mut Reader) {
        let known = ["image", "pullPolicy", "imageArchive", "dataRoot", "openFiles", "ssh", "vars", "rollout", "prune"];
        let fields = reader.fields(spec, "a Cluster's spec", &known);
        reader.vars_unknown = fields.is_excused("vars") && fields.get("vars").is_none();
        if let Some(vars) = fields.get("vars")
            && !reader.entries(vars).is_empty()
        {
            // Evaluated in an empty scope, so a var that uses another is refused, not passed on as text.
            let plain = reader.json(vars).unwrap_or_else(|| vars.verbatim());
            reader.scope = super::Scope::of_vars(&plain);
        }
        if let Some(image) = fields.get("image").and_then(|node| reader.image(node)) {
            self.image = image;
        }
        if let Some(root) = fields.get("dataRoot").and_then(|node| reader.path(node)) {
            self.data_root = root;
        }
        if let Some(limit) = fields.get("openFiles").and_then(|node| reader.number(node, 1024..=1 << 30)) {
            self.open_files = limit;
        }
        self.ssh = self.ssh.below(fields.get("ssh"), reader);
        let policies = [("IfNotPresent", PullPolicy::IfNotPresent), ("Never", PullPolicy::Never)];
        self.policy = Policy {
            pull: fields.get("pullPolicy").and_then(|node| reader.choice(node, &policies)).unwrap_or_default(),
            image_archive: fields.get("imageArchive").and_then(|node| reader.text(node)),
            allow_downtime: fields.get("rollout").is_some_and(|node| read_rollout(node, reader)),
        };
        // Only checked: adm removes nothing from a cluster with data, which every limit allows.
        if let Some(limit) =
            fields.get("prune").and_then(|node| reader.fields(node, "`prune`", &["limit"]).get("limit"))
        {
            reader.number(limit, 0..=u32::MAX);
        }
    }
}

/// Gives `allowDowntime`. `maxUnavailable` is only checked: one instance at a time fits every budget.
fn read_rollout(node: &Node, reader: &mut Reader) -> bool {
    let fields = reader.fields(node, "`rollout`", &["maxUnavailable", "allowDowntime"]);
    if let Some(node) = fields.get("maxUnavailable")
        && let Some(text) = reader.text(node)
    {
        let (count, most) = text.strip_suffix('%').map_or((text.as_str(), u32::MAX), |percent| (percent, 100));
        if !count.trim().parse().is_ok_and(|count: u32| (1..=most).contains(&count)) {
            let help = "give a number of hosts from 1, or a share from `1%` to `100%`";
            reader.invalid::<()>(node, format!("`{text}` is not a valid `maxUnavailable`"), help);
        }
    }
    fields.get("allowDowntime").and_then(|node| reader.flag(node)).unwrap_or(false)
}
