//! The kinds of manifest, and the CubeFS roles among them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::names::ResourceName;

/// A kind of `cfs-server` process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Master,
    MetaNode,
    DataNode,
    ObjectNode,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Master, Self::MetaNode, Self::DataNode, Self::ObjectNode];

    /// CubeFS's word for the role.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::MetaNode => "metanode",
            Self::DataNode => "datanode",
            Self::ObjectNode => "objectnode",
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Master => Kind::Master,
            Self::MetaNode => Kind::MetaNode,
            Self::DataNode => Kind::DataNode,
            Self::ObjectNode => Kind::ObjectNode,
        }
    }

    /// Whether the role registers with the masters and keeps partitions.
    pub fn is_node(self) -> bool {
        matches!(self, Self::MetaNode | Self::DataNode)
    }

    pub fn is_stateless(self) -> bool {
        self == Self::ObjectNode
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A manifest's `kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Cluster,
    Zone,
    Master,
    MetaNode,
    DataNode,
    ObjectNode,
    AdvisorRule,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Cluster, Self::Zone, Self::Master, Self::MetaNode, Self::DataNode, Self::ObjectNode, Self::AdvisorRule];

    pub fn role(self) -> Option<Role> {
        match self {
            Self::Cluster | Self::Zone | Self::AdvisorRule => None,
            Self::Master => Some(Role::Master),
            Self::MetaNode => Some(Role::MetaNode),
            Self::DataNode => Some(Role::DataNode),
            Self::ObjectNode => Some(Role::ObjectNode),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One manifest. That of a role is a role group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ResourceId {
    pub kind: Kind,
    pub name: ResourceName,
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}
