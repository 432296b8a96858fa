//! The store and the election against real etcd clusters.

mod access;
mod commits;
mod election;
mod fixture;
mod location;
mod moving;
