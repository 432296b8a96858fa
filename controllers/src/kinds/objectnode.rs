//! The ObjectNode controller: the S3 gateway.

use super::{RoleController, master};
use crate::blueprint::{Draft, Formation};
use crate::instance::{Config, PlaceKind};
use crate::role::Role;

pub struct ObjectNode;

impl RoleController for ObjectNode {
    fn role(&self) -> Role {
        Role::ObjectNode
    }

    fn default_listen(&self) -> u16 {
        17410
    }

    fn following_ports(&self) -> &'static [&'static str] {
        &["prof"]
    }

    fn stores(&self) -> &'static [(&'static str, &'static str, PlaceKind)] {
        &[]
    }

    fn derive(&self, _draft: &Draft<'_>, formation: &Formation, config: &mut Config) {
        config.insert("masterAddr".into(), master::addresses(formation));
    }
}
