//! Public keys in SSH's wire encoding.

use std::path::Path;
use std::{fmt, fs};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use sha2::{Digest, Sha256};

pub const CERTIFICATE_SUFFIX: &str = "-cert-v01@openssh.com";

/// A key or a certificate. Displays as its type and SHA256 fingerprint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(pub Vec<u8>);

impl PublicKey {
    /// Reads the two fields `type base64`, which must agree with each other.
    pub fn from_fields<'a>(mut fields: impl Iterator<Item = &'a str>) -> Option<Self> {
        let key_type = fields.next()?;
        let key = Self(BASE64_STANDARD.decode(fields.next()?).ok()?);
        (key.key_type()? == key_type).then_some(key)
    }

    pub fn to_fields(&self) -> String {
        let key_type = self.key_type().unwrap_or_default();
        format!("{key_type} {}", BASE64_STANDARD.encode(&self.0))
    }

    /// From a `.pub` file.
    pub fn read(path: &Path) -> Option<Self> {
        Self::from_fields(fs::read_to_string(path).ok()?.split_ascii_whitespace())
    }

    pub fn fingerprint(&self) -> String {
        format!(
            "SHA256:{}",
            BASE64_STANDARD_NO_PAD.encode(Sha256::digest(&self.0))
        )
    }

    pub fn is_certificate(&self) -> bool {
        self.key_type()
            .is_some_and(|name| name.ends_with(CERTIFICATE_SUFFIX))
    }

    /// A certificate holds its key's fields, without the name of their type.
    pub fn certifies(&self, key: &Self) -> bool {
        let fields = key
            .key_type()
            .and_then(|name| key.0.get(size_of::<u32>() + name.len()..))
            .unwrap_or_default();
        self.is_certificate()
            && !fields.is_empty()
            && self.0.windows(fields.len()).any(|bytes| bytes == fields)
    }

    pub fn is_rsa_shorter_than(&self, bits: usize) -> bool {
        let Ok(key) = ssh_key::PublicKey::from_bytes(&self.0) else {
            return false;
        };
        let modulus = key
            .key_data()
            .rsa()
            .and_then(|rsa| rsa.n.as_positive_bytes());
        modulus.is_some_and(|bytes| 8 * bytes.len() < bits)
    }

    pub fn key_type(&self) -> Option<&str> {
        let (length, rest) = self.0.split_first_chunk()?;
        let length = usize::try_from(u32::from_be_bytes(*length)).ok()?;
        str::from_utf8(rest.get(..length)?).ok()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key_type = self.key_type().unwrap_or("unknown");
        write!(formatter, "{key_type} {}", self.fingerprint())
    }
}
