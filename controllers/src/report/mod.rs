//! What do people see? No decision rests on anything here.

pub mod alerts;
pub mod gateways;
pub mod headway;
pub mod monitoring;
pub mod notice;
pub mod status;
pub mod view;
