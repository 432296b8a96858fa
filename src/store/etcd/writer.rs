//! Commits, each as a chain of transactions that fit a stock etcd.
//!
//! Every transaction rewrites the head, and holds only if the leader's key and the head are as the writer last saw
//! them. So none takes effect twice, out of order or after the term, however often it is sent.

use std::collections::BTreeMap;

use prost::Message;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::client::PAUSE_AFTER_FAULT;
use super::fault::Fault;
use super::layout::{Head, pack};
use super::reader::{Packed, Want};
use super::wire::{Compare, Op, Txn, TxnReply};
use super::{Etcd, decode, encode};
use crate::store::{Error, Write};

/// etcd's defaults are 128 and 1.5 MiB, and the head needs room too.
const OPS_A_TXN: usize = 127;
const BYTES_A_TXN: usize = 1 << 20;

pub struct Writer {
    etcd: Etcd,
    /// When this term's leader key was created.
    elected_at: i64,
    /// `None` when it must be read again, as after a commit that failed or was dropped.
    known: Mutex<Option<Known>>,
}

/// Nobody else writes during a term, so versions can be compared here.
struct Known {
    version: i64,
    head_changed_at: i64,
    versions: BTreeMap<String, i64>,
}

struct Change {
    key: String,
    expect: Option<i64>,
    packed: Packed,
}

enum Halt {
    /// A transaction of an abandoned commit has arrived late.
    Overtaken,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Writer {
    pub fn new(etcd: Etcd, elected_at: i64) -> Self {
        Self {
            etcd,
            elected_at,
            known: Mutex::default(),
        }
    }

    /// Waits for etcd without end. Safe to cancel: the commit is then made whole or not at all.
    pub async fn commit(&self, writes: Vec<Write>) -> Result<i64, Error> {
        let changes = self.pack_all(writes).await?;
        let mut slot = self.known.lock().await;
        loop {
            match self.try_commit(&mut slot, &changes).await {
                Ok(version) => return Ok(version),
                Err(Halt::Overtaken | Halt::Failed(Error::Away { .. })) => {
                    sleep(PAUSE_AFTER_FAULT).await
                }
                Err(Halt::Failed(error)) => return Err(error),
            }
        }
    }

    pub async fn erase(&self) -> Result<(), Error> {
        let layout = &self.etcd.layout;
        let then = vec![Op::delete(layout.everything())];
        let otherwise = vec![Op::get(&layout.label())];
        let reply = self
            .insist(&Txn {
                when: vec![self.fence()],
                then,
                otherwise,
            })
            .await?;
        if reply.get(&layout.label()).is_none() {
            Ok(())
        } else {
            Err(Error::Deposed)
        }
    }

    async fn pack_all(&self, writes: Vec<Write>) -> Result<Vec<Change>, Error> {
        let one = |Write { key, expect, value }| {
            Ok(Change {
                key,
                expect,
                packed: value.as_deref().map(pack).transpose()?,
            })
        };
        let packed =
            tokio::task::spawn_blocking(move || writes.into_iter().map(one).collect()).await;
        packed
            .unwrap_or_else(|cause| Err(std::io::Error::other(cause)))
            .map_err(|cause| self.etcd.error(Fault::Refused(cause.to_string())))
    }

    async fn try_commit(&self, slot: &mut Option<Known>, changes: &[Change]) -> Result<i64, Halt> {
        let mut known = match slot.take() {
            Some(known) => known,
            None => self.recover().await?,
        };
        let version = known.version.saturating_add(1);
        let outcome = match outcome(&known, changes, version) {
            Ok(outcome) => outcome,
            Err(conflict) => {
                // Only the leader can know that it is one.
                self.advance(&mut known, Vec::new(), None).await?;
                *slot = Some(known);
                return Err(conflict.into());
            }
        };
        let layout = &self.etcd.layout;
        let mut parts = Vec::new();
        let mut tombstones = Vec::new();
        let mut sweep = Vec::new();
        for (key, packed) in outcome {
            if let Some(packed) = packed {
                parts.extend(layout.put_parts(key, version, packed));
                let replaced = known.versions.insert(key.into(), version);
                sweep.extend(replaced.map(|_| Op::delete(layout.versions_before(key, version))));
            } else if known.versions.remove(key).is_some() {
                tombstones.push(layout.put_tombstone(key, version));
                sweep.push(Op::delete(layout.all_versions(key)));
            }
        }
        if fitting(parts.iter().chain(&sweep)) == parts.len() + sweep.len() {
            parts.append(&mut sweep);
        } else {
            parts.append(&mut tombstones);
        }
        self.advance(&mut known, parts, Some(version)).await?;
        // The commit is made. What this fails to sweep, `recover` will.
        if sweep.is_empty() || self.advance(&mut known, sweep, None).await.is_ok() {
            *slot = Some(known);
        }
        Ok(version)
    }

    /// Learns the versions, and removes what a commit that was cut off has left.
    async fn recover(&self) -> Result<Known, Halt> {
        let scan = self.etcd.scan("", Want::Keys).await?;
        let layout = &self.etcd.layout;
        let (mut versions, mut sweep) = (BTreeMap::new(), Vec::new());
        for (key, found) in scan.records {
            let current = found
                .range(..=scan.head.version)
                .next_back()
                .filter(|(_, packed)| packed.is_some());
            let current = current.map(|(version, _)| *version);
            // Oldest first, so that a tombstone outlasts what it hides.
            let dead = found
                .into_keys()
                .filter(|version| Some(*version) != current);
            sweep.extend(dead.map(|version| Op::delete(layout.one_version(&key, version))));
            versions.extend(current.map(|version| (key, version)));
        }
        let mut known = Known {
            version: scan.head.version,
            head_changed_at: scan.head_changed_at,
            versions,
        };
        if !sweep.is_empty() {
            self.advance(&mut known, sweep, None).await?;
        }
        Ok(known)
    }

    /// Carries out `ops` in order. The last transaction also moves the head to `version`.
    async fn advance(
        &self,
        known: &mut Known,
        ops: Vec<Op>,
        version: Option<i64>,
    ) -> Result<(), Halt> {
        let mut rest = ops.into_iter();
        loop {
            let count = fitting(rest.as_slice().iter()).max(1);
            let batch = rest.by_ref().take(count).collect();
            if rest.len() == 0 {
                return self
                    .step(known, batch, version.unwrap_or(known.version))
                    .await;
            }
            self.step(known, batch, known.version).await?;
        }
    }

    async fn step(&self, known: &mut Known, mut then: Vec<Op>, version: i64) -> Result<(), Halt> {
        let head_key = self.etcd.layout.head();
        let leader_key = self.etcd.layout.leader();
        let head = Head {
            version,
            stamp: fastrand::u64(..),
        };
        then.push(Op::put(&head_key, encode(&head)));
        let when = vec![
            self.fence(),
            Compare::changed_at(&head_key, known.head_changed_at),
        ];
        let reply = self
            .insist(&Txn {
                when,
                then,
                otherwise: vec![Op::get(&head_key), Op::get(&leader_key)],
            })
            .await?;
        known.head_changed_at = if reply.succeeded {
            reply.header.revision
        } else if decode(&reply, &head_key)? == Some(head) {
            reply.changed_at(&head_key)
        } else if reply
            .get(&leader_key)
            .is_some_and(|leader| leader.create_revision == self.elected_at)
        {
            return Err(Halt::Overtaken);
        } else {
            return Err(Error::Deposed.into());
        };
        known.version = version;
        Ok(())
    }

    fn fence(&self) -> Compare {
        Compare::created_at(&self.etcd.layout.leader(), self.elected_at)
    }

    async fn insist(&self, txn: &Txn) -> Result<TxnReply, Error> {
        loop {
            match self.etcd.client.call(txn).await {
                Err(fault) if fault.may_pass() => sleep(PAUSE_AFTER_FAULT).await,
                result => return result.map_err(|fault| self.etcd.error(fault)),
            }
        }
    }
}

/// What each record becomes, if the changes are made in order.
fn outcome<'a>(
    known: &Known,
    changes: &'a [Change],
    version: i64,
) -> Result<BTreeMap<&'a str, &'a Packed>, Error> {
    let mut outcome = BTreeMap::new();
    for Change {
        key,
        expect,
        packed,
    } in changes
    {
        let found = match outcome.insert(key.as_str(), packed) {
            Some(earlier) => earlier.as_ref().map(|_| version),
            None => known.versions.get(key).copied(),
        };
        if found != *expect {
            return Err(Error::Conflict(key.clone()));
        }
    }
    Ok(outcome)
}

/// How many of `ops` fit into one transaction.
fn fitting<'a>(ops: impl Iterator<Item = &'a Op>) -> usize {
    let totals = ops.take(OPS_A_TXN).scan(0, |bytes, op| {
        *bytes += op.encoded_len();
        Some(*bytes)
    });
    totals.take_while(|bytes| *bytes <= BYTES_A_TXN).count()
}
