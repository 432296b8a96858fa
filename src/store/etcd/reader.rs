//! Reads the records as of one moment.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::fault::Fault;
use super::layout::{Head, Part, unpack};
use super::wire::{Op, Range, Span, Txn};
use super::{Etcd, decode};
use crate::store::{Entry, Error, Store, Write};

/// At most 16 MiB.
const PARTS_A_PAGE: i64 = 256;
const KEYS_A_PAGE: i64 = 8192;

#[derive(Clone, Copy, PartialEq)]
pub enum Want {
    Keys,
    Values,
}

/// One version of a record: its parts joined, or `None` for a tombstone.
pub type Packed = Option<Vec<u8>>;

pub struct Scan {
    pub head: Head,
    /// etcd's revision of the head.
    pub head_changed_at: i64,
    /// All that lies there, whether or not it counts.
    pub records: BTreeMap<String, BTreeMap<i64, Packed>>,
}

impl Etcd {
    pub(super) async fn scan(&self, prefix: &str, want: Want) -> Result<Scan, Error> {
        let (Span { key, end }, keys_only) =
            (self.layout.records_under(prefix), want == Want::Keys);
        let limit = if keys_only { KEYS_A_PAGE } else { PARTS_A_PAGE };
        let mut range = Range {
            key,
            end,
            limit,
            revision: 0,
            keys_only,
        };
        let first = [
            Op::get(&self.layout.label()),
            Op::get(&self.layout.head()),
            Op::range(range.clone()),
        ];
        let mut reply = self.transact(&Txn::of(first)).await?;
        let label = self.label(&reply)?;
        let head = decode::<Head>(&reply, &self.layout.head())?;
        let head_changed_at = reply.changed_at(&self.layout.head());
        let is_whole = label.is_some() && head.is_some();
        let mut records = BTreeMap::<_, BTreeMap<_, Packed>>::new();
        range.revision = reply.header.revision;
        loop {
            let page = reply.take_last_range();
            for found in &page.found {
                let (
                    true,
                    Some(Part {
                        record,
                        version,
                        is_tombstone,
                    }),
                ) = (is_whole, self.layout.part(&found.key))
                else {
                    let key = String::from_utf8_lossy(&found.key);
                    let cause = format!(
                        "the key {key} is not adm's, or the format or head beside it was deleted"
                    );
                    return Err(self.error(Fault::Refused(cause)));
                };
                let packed = records
                    .entry(record)
                    .or_default()
                    .entry(version)
                    .or_default();
                if !is_tombstone {
                    packed
                        .get_or_insert_default()
                        .extend_from_slice(&found.value);
                }
            }
            let (true, Some(last)) = (page.more, page.found.last()) else {
                return Ok(Scan {
                    head: head.unwrap_or_default(),
                    head_changed_at,
                    records,
                });
            };
            range.key = [&last.key[..], &[0]].concat();
            reply = self.transact(&Txn::of([Op::range(range.clone())])).await?;
        }
    }
}

impl Scan {
    fn into_entries(self) -> Result<Vec<Entry>, Error> {
        let entries = self.records.into_iter().filter_map(|(key, versions)| {
            let (&version, packed) = versions.range(..=self.head.version).next_back()?;
            Some(match unpack(packed.as_ref()?) {
                Ok(value) => Ok(Entry {
                    key,
                    version,
                    value,
                }),
                Err(cause) => Err(Error::Damaged {
                    key,
                    cause: serde_json::Error::io(cause),
                }),
            })
        });
        entries.collect()
    }
}

#[async_trait]
impl Store for Etcd {
    async fn list(&self, prefix: &str) -> Result<Vec<Entry>, Error> {
        let scan = self.scan(prefix, Want::Values).await?;
        let entries = tokio::task::spawn_blocking(|| scan.into_entries()).await;
        entries.map_err(|cause| self.error(Fault::Refused(cause.to_string())))?
    }

    async fn commit(&self, _: Vec<Write>) -> Result<i64, Error> {
        Err(Error::Deposed)
    }
}
