//! CubeFS's error codes. They travel in a reply whose HTTP status is 200.

use crate::protocol::NodeKind;

pub struct Failure {
    pub code: u32,
    pub message: String,
}

impl From<(u32, &str)> for Failure {
    fn from((code, message): (u32, &str)) -> Self {
        Self::new(code, message)
    }
}

impl Failure {
    fn new(code: u32, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { code, message }
    }

    /// Also what any wrapped error collapses to.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(1, message)
    }

    pub fn bad_parameter(name: &str) -> Self {
        Self::new(2, format!("parameter {name} is missing or not legal"))
    }

    /// Many handlers give the code of a bad parameter for any error.
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(2, message)
    }

    pub fn no_disk_drain(addr: &str, disk: &str) -> Self {
        Self::refused(format!(
            "cannot found decommission task for node[{addr}] disk[{disk}], may be already offline"
        ))
    }

    pub fn not_replicated() -> Self {
        Self::new(4, "persistence by raft occurred error")
    }

    pub fn no_volume() -> Self {
        Self::new(7, "vol not exists")
    }

    pub fn no_node(kind: NodeKind) -> Self {
        match kind {
            NodeKind::Data => Self::new(12, "data node not exists"),
            NodeKind::Meta => Self::new(13, "meta node not exists"),
        }
    }

    pub fn no_partition(kind: NodeKind) -> Self {
        match kind {
            NodeKind::Meta => Self::new(10, "meta partition not exists"),
            NodeKind::Data => Self::new(11, "data partition not exists"),
        }
    }

    pub fn no_zone(name: &str) -> Self {
        Self::new(52, format!("zone[{name}] is not found"))
    }

    pub fn no_user() -> Self {
        Self::new(46, "user not exists")
    }
}
