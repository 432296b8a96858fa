//! An object is a record of its writer and its content, under the hash of its key.

use std::hash::{DefaultHasher, Hash, Hasher};

use percent_encoding::percent_decode_str;

use super::errors::{INTERNAL, NO_KEY, S3Error};
use crate::sdk::Volume;

pub struct Object<'a> {
    volume: &'a Volume,
    name: u64,
}

impl<'a> Object<'a> {
    pub fn new(volume: &'a Volume, encoded_key: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        percent_decode_str(encoded_key)
            .decode_utf8_lossy()
            .hash(&mut hasher);
        Self {
            volume,
            name: hasher.finish(),
        }
    }

    /// `guest` is the writer's id, or empty for the volume's owner.
    pub fn put(&self, guest: &str, content: &[u8]) -> Result<(), S3Error> {
        let record = [guest.as_bytes(), b"\n", content].concat();
        let write = if content.is_empty() {
            Volume::write_metadata
        } else {
            Volume::write
        };
        write(self.volume, self.name, &record).or(Err(INTERNAL))
    }

    /// Leaves an empty record, which outranks the older copies.
    pub fn delete(&self) -> Result<(), S3Error> {
        self.volume.write_metadata(self.name, &[]).or(Err(INTERNAL))
    }

    /// What was given to [`Self::put`].
    pub fn get(&self) -> Result<(String, Vec<u8>), S3Error> {
        let record = self
            .volume
            .read(self.name)
            .or(Err(INTERNAL))?
            .ok_or(NO_KEY)?;
        let end = record
            .iter()
            .position(|&byte| byte == b'\n')
            .ok_or(NO_KEY)?;
        Ok((
            String::from_utf8_lossy(&record[..end]).into_owned(),
            record[end + 1..].to_vec(),
        ))
    }
}
