//! Users and volumes, as they are declared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::names::{Fingerprint, ResourceName};
use crate::model::reference::Reference;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    pub users: BTreeMap<ResourceName, User>,
    pub volumes: BTreeMap<ResourceName, Volume>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// A key that is not given is generated, and kept only by the masters.
    pub access_key: Option<(Fingerprint, Reference)>,
    pub secret_key: Option<(Fingerprint, Reference)>,
    /// Raising it replaces the generated keys.
    pub key_generation: u64,
    pub grants: BTreeMap<ResourceName, Right>,
    pub deletion: Deletion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Right {
    ReadOnly,
    ReadWrite,
}

/// What becomes of it when its manifest goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Deletion {
    #[default]
    Retain,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub owner: ResourceName,
    pub gibibytes: u64,
    pub replicas: usize,
    /// If there are none, they are chosen when it is made.
    pub zones: BTreeSet<ResourceName>,
    /// The `mediaType` of its datanodes.
    pub storage_class: Option<u64>,
    pub deletion: Deletion,
}
