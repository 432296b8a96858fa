//! The LcNode controller: the server that carries out S3 lifecycle rules.

use super::{Review, RoleController};
use crate::model::diagnostic::{Code, Diagnostic, Report};
use crate::model::image::Version;
use crate::model::role::Role;

const SINCE: Version = Version(3, 4, 0);

pub struct LcNode;

impl RoleController for LcNode {
    fn role(&self) -> Role {
        Role::LcNode
    }

    fn default_listen(&self) -> u16 {
        17510
    }

    fn check(&self, review: &Review<'_>, report: &mut Report) {
        for draft in review
            .own
            .iter()
            .filter(|draft| review.past.version_of(&draft.image) < SINCE)
        {
            let message = format!("{} has no lcnode", draft.image);
            let help = format!("it came with CubeFS {SINCE}");
            report.add_once(Diagnostic::error(
                Code::InvalidValue,
                &draft.group.at,
                message,
                help,
            ));
        }
    }
}
