//! Queues decide whose turn it is to disturb the cluster. Whether that is safe is decided elsewhere.

pub mod formulas;
pub mod outcome;
pub mod report;
pub mod schedule;
