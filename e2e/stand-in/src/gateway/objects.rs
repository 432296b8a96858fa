//! An object lives in the data partition that its key hashes to, behind the time of its writing.
//! A write needs a majority of the replicas, and a read takes the newest copy that it finds.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::UNIX_EPOCH;

use percent_encoding::percent_decode_str;

use super::directory::Directory;
use super::errors::{INTERNAL, NO_KEY, S3Error};
use crate::http::{self, Response};
use crate::parallel;
use crate::timing::{SLOW_CALL, WRITE_RETRY};

const TIMESTAMP_BYTES: usize = size_of::<u128>();
const WRITE_ATTEMPTS: usize = 5;

pub struct Object<'a> {
    directory: &'a Directory,
    volume: &'a str,
    name: u64,
}

impl<'a> Object<'a> {
    pub fn new(directory: &'a Directory, volume: &'a str, encoded_key: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        percent_decode_str(encoded_key).decode_utf8_lossy().hash(&mut hasher);
        Self { directory, volume, name: hasher.finish() }
    }

    /// `guest` is the writer's id, or empty for the volume's owner.
    pub fn put(&self, guest: &str, content: &[u8]) -> Result<(), S3Error> {
        self.write(&[guest.as_bytes(), b"\n", content].concat())
    }

    /// Leaves the time alone behind, which outranks the copies on replicas that were down.
    pub fn delete(&self) -> Result<(), S3Error> {
        self.write(&[])
    }

    /// What was given to [`Self::put`].
    pub fn get(&self) -> Result<(String, Vec<u8>), S3Error> {
        let (_, replies) = self.ask_replicas("GET", &[])?;
        let copies = replies.iter().filter(|reply| reply.status == 200);
        // The timestamp comes first and is big-endian, so the greatest copy is the newest.
        let Some(record) = copies.map(|reply| &reply.body).max().and_then(|copy| copy.get(TIMESTAMP_BYTES..)) else {
            return Err(if replies.iter().any(|reply| reply.status == 404) { NO_KEY } else { INTERNAL });
        };
        let end = record.iter().position(|&byte| byte == b'\n').ok_or(NO_KEY)?;
        Ok((String::from_utf8_lossy(&record[..end]).into_owned(), record[end + 1..].to_vec()))
    }

    fn write(&self, record: &[u8]) -> Result<(), S3Error> {
        for attempt in 0..WRITE_ATTEMPTS {
            if attempt > 0 {
                // The partition may just have changed its members.
                std::thread::sleep(WRITE_RETRY);
            }
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
            let (asked, replies) = self.ask_replicas("PUT", &[&now.to_be_bytes(), record].concat())?;
            if replies.iter().filter(|reply| reply.status == 200).count() > asked / 2 {
                return Ok(());
            }
        }
        Err(INTERNAL)
    }

    /// How many there are, and the replies of those that answer.
    fn ask_replicas(&self, method: &str, body: &[u8]) -> Result<(usize, Vec<Response>), S3Error> {
        let partitions = self.directory.partitions(self.volume)?;
        let partition = &partitions[(self.name % partitions.len() as u64) as usize];
        let target =
            format!("/object?partition={}&name={}&hosts={}", partition.id, self.name, partition.hosts.join(","));
        let replies = parallel::map(&partition.hosts, |host| http::send(host, method, &target, body, SLOW_CALL));
        Ok((replies.len(), replies.into_iter().flatten().collect()))
    }
}
