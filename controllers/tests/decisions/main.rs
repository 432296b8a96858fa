//! What adm decides, checked through the crate's public interface.

mod folder;
mod sim;

mod access;
mod advice;
mod bootstrap;
mod diagnostics;
mod drains;
mod expressions;
mod gitops;
mod holds;
mod identity;
mod import;
mod manifests;
mod masters;
mod operations;
mod preflight;
mod recovery;
mod revisions;
mod rollouts;
mod roster;
mod rules;
mod saved_files;
mod schema;
mod ssh;
mod topology;
mod upgrades;
