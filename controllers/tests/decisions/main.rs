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
mod gateways;
mod gitops;
mod headway;
mod holds;
mod identity;
mod import;
mod limits;
mod loans;
mod manifests;
mod masters;
mod monitoring;
mod mounts;
mod notes;
mod operations;
mod partitions;
mod preflight;
mod queues;
mod recovery;
mod removals;
mod rescues;
mod revisions;
mod rollouts;
mod roster;
mod rules;
mod saved_files;
mod schedulers;
mod schema;
mod sharing;
mod spares;

mod storage;
mod topology;
mod upgrades;
mod views;
mod waits;
mod writes;
