//! Which algorithms adm offers: those that it prefers, within what the client configuration allows.

use adm_controllers::model::ssh::Algorithms;

use super::public_key::{CERTIFICATE_SUFFIX, PublicKey};

/// AES-GCM first: it runs in OpenSSL with hardware support, and libssh2's ChaCha20 does not.
const CIPHERS: [&str; 6] = [
    "aes256-gcm@openssh.com",
    "aes128-gcm@openssh.com",
    "chacha20-poly1305@openssh.com",
    "aes256-ctr",
    "aes192-ctr",
    "aes128-ctr",
];
/// Each signature algorithm with the type of key that it proves, best first.
const HOST_KEYS: [(&str, &str); 7] = [
    ("ssh-ed25519", "ssh-ed25519"),
    ("ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256"),
    ("ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384"),
    ("ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521"),
    ("rsa-sha2-512", RSA),
    ("rsa-sha2-256", RSA),
    (RSA, RSA),
];
/// As an algorithm it uses SHA-1, and is offered only if the configuration asks for it.
const RSA: &str = "ssh-rsa";

pub fn allows(allowed: &Option<Vec<String>>, name: &str) -> bool {
    allowed
        .as_ref()
        .map_or(name != RSA, |allowed| allowed.iter().any(|one| one == name))
}

pub fn ciphers(
    Algorithms {
        ciphers: allowed, ..
    }: &Algorithms,
) -> String {
    let others = allowed
        .iter()
        .flatten()
        .map(String::as_str)
        .filter(|name| !CIPHERS.contains(name));
    CIPHERS
        .into_iter()
        .filter(|name| allows(allowed, name))
        .chain(others)
        .collect::<Vec<_>>()
        .join(",")
}

/// Recorded types come first, or a host with several keys could present one that adm cannot check.
pub fn host_keys(
    algorithms: &Algorithms,
    has_authority: bool,
    is_recorded: impl Fn(&str) -> bool,
) -> String {
    let mut plain = HOST_KEYS;
    plain.sort_by_key(|(_, key_type)| !is_recorded(key_type));
    let certified = HOST_KEYS
        .iter()
        .filter(|(name, _)| has_authority && *name != RSA);
    let certified = certified.map(|(name, _)| format!("{name}{CERTIFICATE_SUFFIX}"));
    let offered = certified.chain(plain.map(|(name, _)| name.to_owned()));
    offered
        .filter(|name| allows(&algorithms.host_keys, name))
        .collect::<Vec<_>>()
        .join(",")
}

/// The option that keeps a user's key from being offered.
pub fn objection(algorithms: &Algorithms, key: &PublicKey) -> Option<&'static str> {
    let key_type = key.key_type()?;
    let names = [RSA, "rsa-sha2-256", "rsa-sha2-512"].map(|name| key_type.replace(RSA, name));
    if !names.iter().any(|name| allows(&algorithms.user_keys, name)) {
        return Some("PubkeyAcceptedAlgorithms");
    }
    key.is_rsa_shorter_than(algorithms.least_rsa_bits)
        .then_some("RequiredRSASize")
}
