//! What adm decides, checked through the crate's public interface.

mod folder;
mod sim;

mod bootstrap;
mod diagnostics;
mod drains;
mod expressions;
mod holds;
mod identity;
mod import;
mod manifests;
mod masters;
mod operations;
mod recovery;
mod revisions;
mod rollouts;
mod saved_files;
mod topology;
mod upgrades;
