//! The checks that stand between a wish and an action. Missing evidence never passes one.

pub mod bootstrap;
mod deadlock;
pub mod expiry;
pub mod gate;
pub mod holds;
pub mod identity;
pub mod mounts;
pub mod replicas;
pub mod room;
pub mod stop;
