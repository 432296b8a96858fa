//! Runs stand-in processes on loopback addresses.

mod contract;
mod habits;
mod harness;
mod start_up;
