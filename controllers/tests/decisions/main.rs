//! What adm decides, checked through the crate's public interface.

mod folder;
mod sim;

mod access;
mod advice;
mod attempts;
mod bootstrap;
mod diagnostics;
mod drains;
mod expressions;
mod gitops;
mod holds;
mod identity;
mod import;
mod loans;
mod manifests;
mod masters;
mod monitoring;
mod mounts;
mod operations;
mod preflight;
mod queues;
mod recovery;
mod revisions;
mod rollouts;
mod roster;
mod rules;
mod saved_files;
mod schedulers;
mod schema;
mod sharing;
mod ssh;
mod storage;
mod topology;
mod upgrades;
mod views;
