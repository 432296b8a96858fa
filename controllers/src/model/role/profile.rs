//! What a role is, as data. Every layer reads it from here, so that a role is described in one place.

use std::time::Duration;

use crate::model::image::Version;
use crate::model::instance::PlaceKind;
use crate::model::schema::Key;

pub struct Profile {
    /// CubeFS's word for the role.
    pub name: &'static str,
    /// The folder that it makes in its `logDir`.
    pub log_folder: &'static str,
    pub default_listen: u16,
    /// The keys of the ports that default to `listen` plus 10, 20 and 30. The last two are raft's.
    pub following_ports: &'static [&'static str],
    /// A port that `listen` opens besides itself: its name, and how far above it lies.
    pub side_port: Option<(&'static str, u16)>,
    /// For each directory that holds state: its key, its default name in the instance's home, and its kind.
    pub stores: &'static [(&'static str, &'static str, PlaceKind)],
    /// In the order of the manual.
    pub keys: &'static [&'static [Key]],
    pub probe: Probe,
    /// From a stop until the server has caught up, as measured on a small cluster.
    pub restart_time: Duration,
    /// The first CubeFS that has it, if adm supports an earlier one.
    pub since: Option<Version>,
}

/// What shows that a server serves.
#[derive(Clone, Copy)]
pub enum Probe {
    ClusterName,
    MetaPartitions,
    DataPartitions,
    S3,
    /// Go's HTTP server says that it has no such page.
    NoSuchPage,
    Mount,
}

impl Profile {
    /// What a role need not say.
    pub(super) const DEFAULTS: Self = Self {
        name: "",
        log_folder: "",
        default_listen: 0,
        following_ports: &["prof"],
        side_port: None,
        stores: &[],
        keys: &[],
        probe: Probe::NoSuchPage,
        restart_time: Duration::from_secs(5),
        since: None,
    };

    pub fn raft_ports(&self) -> &'static [&'static str] {
        self.following_ports.get(1..).unwrap_or_default()
    }
}
