//! The kinds of manifest, and the CubeFS roles among them.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::names::ResourceName;

const DEFAULT_SMUX_SHIFT: u16 = 500;

/// A kind of `cfs-server` process, or `cfs-client`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Master,
    MetaNode,
    DataNode,
    ObjectNode,
    LcNode,
    Client,
}

impl Role {
    pub const ALL: [Self; 6] = [
        Self::Master,
        Self::MetaNode,
        Self::DataNode,
        Self::ObjectNode,
        Self::LcNode,
        Self::Client,
    ];

    /// CubeFS's word for the role.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::MetaNode => "metanode",
            Self::DataNode => "datanode",
            Self::ObjectNode => "objectnode",
            Self::LcNode => "lcnode",
            Self::Client => "client",
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Master => Kind::Master,
            Self::MetaNode => Kind::MetaNode,
            Self::DataNode => Kind::DataNode,
            Self::ObjectNode => Kind::ObjectNode,
            Self::LcNode => Kind::LcNode,
            Self::Client => Kind::Mount,
        }
    }

    /// Whether the role registers with the masters and keeps partitions.
    pub fn is_node(self) -> bool {
        matches!(self, Self::MetaNode | Self::DataNode)
    }

    pub fn is_stateless(self) -> bool {
        self != Self::Master && !self.is_node()
    }

    pub fn is_server(self) -> bool {
        self != Self::Client
    }

    /// A port that `listen` opens besides itself: its name, and how far above it lies.
    pub fn side_port(self, smux_shift: Option<u16>) -> Option<(&'static str, u16)> {
        match self {
            Self::MetaNode | Self::DataNode => {
                Some(("smux", smux_shift.unwrap_or(DEFAULT_SMUX_SHIFT)))
            }
            Self::LcNode => Some(("http", 1)),
            Self::Master | Self::ObjectNode | Self::Client => None,
        }
    }

    /// The folder that it makes in its `logDir`.
    pub fn log_folder(self) -> &'static str {
        match self {
            Self::MetaNode => "metaNode",
            Self::DataNode => "dataNode",
            Self::ObjectNode => "objectNode",
            Self::Master | Self::LcNode | Self::Client => self.as_str(),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A manifest's `kind`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
pub enum Kind {
    Cluster,
    Zone,
    Master,
    MetaNode,
    DataNode,
    ObjectNode,
    LcNode,
    User,
    Volume,
    Mount,
    AdvisorRule,
}

impl Kind {
    pub const ALL: [Self; 11] = [
        Self::Cluster,
        Self::Zone,
        Self::Master,
        Self::MetaNode,
        Self::DataNode,
        Self::ObjectNode,
        Self::LcNode,
        Self::User,
        Self::Volume,
        Self::Mount,
        Self::AdvisorRule,
    ];

    pub fn role(self) -> Option<Role> {
        Role::ALL.into_iter().find(|role| role.kind() == self)
    }

    /// Whether it lives in the masters.
    pub fn is_storage(self) -> bool {
        matches!(self, Self::User | Self::Volume)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One manifest. That of a role is a role group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct ResourceId {
    pub kind: Kind,
    pub name: ResourceName,
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl ResourceId {
    pub fn user(name: &ResourceName) -> Self {
        Self {
            kind: Kind::User,
            name: name.clone(),
        }
    }

    pub fn volume(name: &ResourceName) -> Self {
        Self {
            kind: Kind::Volume,
            name: name.clone(),
        }
    }
}
