//! The ObjectNode controller: the S3 gateway.

use super::RoleController;
use crate::model::role::Role;

pub struct ObjectNode;

impl RoleController for ObjectNode {
    fn role(&self) -> Role {
        Role::ObjectNode
    }

    fn default_listen(&self) -> u16 {
        17410
    }
}
