//! The Mount controller: the FUSE client, whose mount shows on its host.

use serde_json::json;

use super::resolve::Draft;
use super::{Review, RoleController};
use crate::model::diagnostic::{Code, Diagnostic, Report};
use crate::model::formation::Formation;
use crate::model::instance::{Config, HOST_ROOT};
use crate::model::role::Role;

pub struct Client;

impl RoleController for Client {
    fn derive(&self, draft: &Draft<'_>, _formation: &Formation, config: &mut Config) {
        config.retain(|key, _| key != "role" && key != "localIP");
        let port = config.remove("listen");
        config.extend(port.map(|port| ("profPort".into(), port)));
        // Its HTTP API can suspend the mount, and has no password.
        config.entry("locallyProf".into()).or_insert(true.into());
        // Without it, every user of the host may read and delete every file.
        config
            .entry("enableUnixPermission".into())
            .or_insert(true.into());
        let Some((mount, spec)) = draft.mount.as_ref().zip(draft.group.mount.as_ref()) else {
            return;
        };
        config.extend([
            (
                "mountPoint".into(),
                json!(format!("{HOST_ROOT}{}", mount.path)),
            ),
            ("volName".into(), json!(mount.volume)),
            ("owner".into(), json!(spec.owner)),
            ("rdonly".into(), json!(spec.read_only)),
        ]);
    }

    fn check(&self, review: &Review<'_>, report: &mut Report) {
        let masters = review
            .all
            .iter()
            .filter(|draft| draft.role() == Role::Master);
        let oldest = masters
            .filter_map(|master| review.past.known_version_of(&master.image))
            .min();
        for draft in &review.own {
            let Some((own, masters)) = review.past.known_version_of(&draft.image).zip(oldest)
            else {
                continue;
            };
            if own.series() > masters.series() {
                let message = format!("a client of {own} does not work with masters of {masters}");
                report.add_once(Diagnostic::error(
                    Code::InvalidValue,
                    &draft.group.at,
                    message,
                    "set an earlier `clientImage`",
                ));
            }
        }
    }
}
