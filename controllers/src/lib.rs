//! Everything that adm decides, with no I/O, clock or runtime.
//!
//! Manifests become a [`blueprint::Blueprint`]. That, the [`ledger::Ledger`] and what was
//! [`observed`] become a [`plan::Plan`] and a [`status::Status`].

pub mod access;
pub mod admission;
pub mod advisor;
mod alerts;
pub mod approval;
pub mod block;
pub mod blueprint;
pub mod call;
pub mod diagnostic;
pub mod drain;
pub mod event;
pub mod gateways;
pub mod git;
pub mod headway;
pub mod health;
pub mod host;
pub mod image;
pub mod impact;
pub mod import;
pub mod instance;
pub mod kinds;
mod learn;
pub mod lease;
pub mod ledger;
pub mod maintenance;
pub mod manifest;
pub mod mark;
pub mod membership;
pub mod monitoring;
pub mod names;
pub mod notice;
pub mod observed;
pub mod operation;
pub mod plan;
pub mod preflight;
pub mod queues;
pub mod recovery;
pub mod redaction;
pub mod relocation;
pub mod request;
pub mod rescue;
pub mod role;
pub mod roster;
pub mod safety;
pub mod schema;
pub mod ssh;
pub mod status;
pub mod storage;
mod suspension;
pub mod time;
pub mod upgrade;
pub mod view;
pub mod waiting;
pub mod world;
