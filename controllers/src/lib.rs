//! Everything that adm decides, with no I/O, clock or runtime.
//!
//! The modules are layers, and each uses only those before it: [`model`], [`spec`], [`state`], [`safety`],
//! [`kinds`], [`impact`], [`workflows`], [`plan`], [`report`], [`tools`] and [`cycle`].

pub mod cycle;
pub mod impact;
pub mod kinds;
pub mod model;
pub mod plan;
pub mod report;
pub mod safety;
pub mod spec;
pub mod state;
pub mod tools;
pub mod workflows;
