//! One SSH connection a host.
