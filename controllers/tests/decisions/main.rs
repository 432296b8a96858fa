//! What adm decides, checked through the crate's public interface.

mod folder;
mod sim;

mod bootstrap;
mod diagnostics;
mod expressions;
mod holds;
mod identity;
mod manifests;
mod revisions;
mod rollouts;
