//! Everything in adm that touches the world.

pub mod ssh;
