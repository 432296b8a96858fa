//! Runs stand-in processes on loopback addresses.

mod batches;
mod contract;
mod drains;
mod habits;
mod harness;
mod reshaping;
mod start_up;
