//! The keys under the prefix, and what their values mean.
//!
//! A record is kept in parts whose keys name its version, and the head names the last version that counts. So a
//! commit of any size can be written piecemeal and unseen, and take effect in the one step that moves the head.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::wire::{Op, Span};

/// Covers this layout and the JSON in the records.
pub const FORMAT: u32 = 1;
const PART_BYTES: usize = 64 << 10;
const TOMBSTONE: &str = "deleted";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'#');

#[derive(Serialize, Deserialize)]
pub struct Label {
    pub format: u32,
    /// Tells this store from others.
    #[serde(default)]
    pub id: String,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub version: i64,
    /// Tells the writer whether a transaction whose answer was lost took effect.
    pub stamp: u64,
}

/// What a key says about the part that it holds.
pub struct Part {
    pub record: String,
    pub version: i64,
    pub is_tombstone: bool,
}

/// No prefix may contain `@`, so a store whose prefix lies inside another's shares no key with it.
#[derive(Clone)]
pub struct Layout(String);

impl Layout {
    pub fn new(prefix: &str) -> Self {
        Self(format!("{prefix}/@"))
    }

    pub fn everything(&self) -> Span {
        Span::under(&self.0)
    }

    pub fn label(&self) -> String {
        format!("{}format", self.0)
    }

    pub fn head(&self) -> String {
        format!("{}head", self.0)
    }

    pub fn election(&self) -> Span {
        Span::under(&format!("{}election/", self.0))
    }

    pub fn leader(&self) -> String {
        format!("{}election/leader", self.0)
    }

    pub fn handover(&self) -> String {
        format!("{}election/handover", self.0)
    }

    fn record(&self, key: &str) -> String {
        format!("{}record/{}", self.0, utf8_percent_encode(key, ESCAPED))
    }

    fn version(&self, key: &str, version: i64) -> String {
        format!("{}#{version:019}.", self.record(key))
    }

    pub fn records_under(&self, prefix: &str) -> Span {
        Span::under(&self.record(prefix))
    }

    pub fn all_versions(&self, key: &str) -> Span {
        Span::under(&format!("{}#", self.record(key)))
    }

    pub fn one_version(&self, key: &str, version: i64) -> Span {
        Span::under(&self.version(key, version))
    }

    pub fn versions_before(&self, key: &str, version: i64) -> Span {
        Span::between(&self.version(key, 0), &self.version(key, version))
    }

    pub fn put_parts(&self, key: &str, version: i64, packed: &[u8]) -> Vec<Op> {
        let stem = self.version(key, version);
        packed
            .chunks(PART_BYTES)
            .enumerate()
            .map(|(number, part)| Op::put(&format!("{stem}{number:06}"), part))
            .collect()
    }

    pub fn put_tombstone(&self, key: &str, version: i64) -> Op {
        Op::put(&(self.version(key, version) + TOMBSTONE), "")
    }

    pub fn part(&self, key: &[u8]) -> Option<Part> {
        let (record, rest) = str::from_utf8(key)
            .ok()?
            .strip_prefix(&self.record(""))?
            .split_once('#')?;
        let (version, number) = rest.split_once('.')?;
        let record = percent_decode_str(record).decode_utf8().ok()?.into();
        Some(Part {
            record,
            version: version.parse().ok()?,
            is_tombstone: number == TOMBSTONE,
        })
    }
}

/// gzip, which spares etcd's quota and shows up a part that is missing.
pub fn pack(value: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(value.as_bytes())?;
    encoder.finish()
}

pub fn unpack(packed: &[u8]) -> io::Result<String> {
    let mut value = String::new();
    GzDecoder::new(packed).read_to_string(&mut value)?;
    Ok(value)
}
