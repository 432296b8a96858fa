//! What can be tested with no cluster. Needs dash, bash, busybox and curl.

mod cli;
mod fixture;
mod guard;
mod import;
mod masters;
mod scripts;
mod source;
mod store;
mod watch;
