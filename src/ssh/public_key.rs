//! Public keys in SSH's wire encoding.

use std::fmt;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use sha2::{Digest, Sha256};

/// Displays as its type and SHA256 fingerprint.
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

    pub fn key_type(&self) -> Option<&str> {
        let (length, rest) = self.0.split_first_chunk()?;
        let length = usize::try_from(u32::from_be_bytes(*length)).ok()?;
        str::from_utf8(rest.get(..length)?).ok()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key_type = self.key_type().unwrap_or("unknown");
        let digest = BASE64_STANDARD_NO_PAD.encode(Sha256::digest(&self.0));
        write!(formatter, "{key_type} SHA256:{digest}")
    }
}
