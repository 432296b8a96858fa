//! The ObjectNode controller: the S3 gateway.

use super::{RoleController, master};
use crate::blueprint::{Draft, Formation};
use crate::instance::Config;
use crate::role::Role;

pub struct ObjectNode;

impl RoleController for ObjectNode {
    fn role(&self) -> Role {
        Role::ObjectNode
    }

    fn default_listen(&self) -> u16 {
        17410
    }

    fn derive(&self, _draft: &Draft<'_>, formation: &Formation, config: &mut Config) {
        config.insert("masterAddr".into(), master::addresses(formation, self.role()));
    }
}
