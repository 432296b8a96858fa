//! `adm::ssh` against a real sshd and ssh-agent, which each test starts for itself. Needs root.

mod breaks;
mod channels;
mod commands;
mod config;
mod fixture;
mod host_keys;
mod jumps;
mod like_openssh;
mod passphrases;
mod relays;
mod sudo;
mod user_keys;
