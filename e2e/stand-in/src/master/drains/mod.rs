//! Decommissioning. As in CubeFS, a datanode's drain is a drain of each disk that has partitions.

pub mod datanode;
pub mod disk;
pub mod metanode;
pub mod moves;
pub mod progress;
pub mod scheduler;
pub mod state;
