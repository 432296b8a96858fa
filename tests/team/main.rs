//! The operator's API, called by real Unix users and over TCP. Needs root, curl and openssl.

mod borrowing;
mod http;
mod office;
mod rights;
mod tcp;
