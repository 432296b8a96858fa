//! adm's binary against test hosts with real sshd and Docker.
//!
//! The server is the stand-in, or real CubeFS when `ADM_E2E_IMAGE` names its image.

mod advice;
mod applications;
mod bootstrapping;
mod borrowers;
mod cli;
mod defaults;
mod disasters;
mod drift;
mod failover;
mod faults;
mod first_cluster;
mod gitops;
mod hosts;
mod images;
mod interruptions;
mod layout;
mod lost_state;
mod maintenance;
mod newcomer;
mod node_lists;
mod objects;
mod page;
mod playground;
mod release;
mod rollouts;
mod scale_in;
mod site;
mod ssh_sites;
mod storage;
mod unnoticed;
mod upgrades;
mod writer;
