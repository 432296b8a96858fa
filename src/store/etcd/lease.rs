//! One lease, from the bid for the lead to its revocation.
//!
//! It has a thread and connections of its own, so that neither a busy task nor a large commit delays a keep-alive.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::client::PAUSE_AFTER_FAULT;
use super::fault::Fault;
use super::lease_timer::{LeaseTimer, Moment};
use super::member::Member;
use super::wire::{KeepAlive, Op, Revoke, Txn, TxnReply};
use super::{Etcd, decode, upkeep};
use crate::store::{Candidate, Error};

/// A lease that cannot be revoked in this time is left to expire.
const REVOKE_WITHIN: Duration = Duration::from_secs(3);

/// Dropping it revokes the lease in the background.
pub struct Lease {
    pub lease_timer: Arc<LeaseTimer>,
    /// Who is asking for a handover. The sender lives until the lease is revoked.
    pub heir: watch::Receiver<Option<Candidate>>,
    released: CancellationToken,
}

struct Keeper {
    etcd: Etcd,
    id: i64,
    lease_timer: Arc<LeaseTimer>,
    heir: watch::Sender<Option<Candidate>>,
    released: CancellationToken,
}

pub fn random_id() -> i64 {
    fastrand::i64(1..)
}

impl Lease {
    /// Takes the lease `id` and sends `bid`, which must end by reading the leader's key. If that key then carries
    /// the lease, this gives the revision at which it was created.
    pub async fn bid(etcd: &Etcd, id: i64, bid: Txn) -> Result<Option<(Self, i64)>, Error> {
        let lease_timer = Arc::new(LeaseTimer::begin(etcd.location().lease));
        let released = CancellationToken::new();
        let ((heir, heirs), (report, outcome)) = (watch::channel(None), oneshot::channel());
        let lease = Self {
            lease_timer: lease_timer.clone(),
            heir: heirs,
            released: released.clone(),
        };
        let keeper = Keeper {
            etcd: Etcd {
                client: etcd.client.detached().into(),
                ..etcd.clone()
            },
            id,
            lease_timer,
            heir,
            released,
        };
        let work = move || match tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
        {
            Ok(runtime) => runtime.block_on(keeper.run(bid, report)),
            Err(cause) => drop(report.send(Err(Fault::Away(cause.to_string())))),
        };
        let failed = |cause: String| etcd.error(Fault::Away(cause));
        std::thread::Builder::new()
            .name("etcd-lease".into())
            .spawn(work)
            .map_err(|cause| failed(cause.to_string()))?;
        let elected_at = outcome
            .await
            .map_err(|cause| failed(cause.to_string()))?
            .map_err(|fault| etcd.error(fault))?;
        Ok(elected_at.map(|revision| (lease, revision)))
    }

    pub async fn revoke(&self) {
        self.release();
        self.heir.clone().wait_for(|_| false).await.ok();
    }

    fn release(&self) {
        self.lease_timer.end();
        self.released.cancel();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}

impl Keeper {
    async fn run(self, bid: Txn, report: oneshot::Sender<Result<Option<i64>, Fault>>) {
        let outcome = self.bid(&bid).await;
        let is_elected = matches!(outcome, Ok(Some(_)));
        report.send(outcome).ok();
        if is_elected {
            tokio::select! {
                () = self.lease_timer.over() => {}
                () = self.keep_alive() => self.lease_timer.end(),
                never = upkeep::compact_when_needed(&self.etcd.client) => match never {},
            }
            // To revoke it unasked would take away the margin in which the leader stops.
            self.released.cancelled().await;
        }
        let revoke = Revoke { lease: self.id };
        self.etcd
            .client
            .race(REVOKE_WITHIN, |member| member.call(&revoke))
            .await
            .ok();
    }

    async fn bid(&self, bid: &Txn) -> Result<Option<i64>, Fault> {
        self.etcd.client.grant(self.id).await?;
        Ok(self.elected_at(&self.etcd.client.call(bid).await?))
    }

    fn elected_at(&self, reply: &TxnReply) -> Option<i64> {
        let leader = reply.get(&self.etcd.layout.leader())?;
        (leader.lease == self.id).then_some(leader.create_revision)
    }

    /// Returns once etcd says that the lead is lost.
    async fn keep_alive(&self) {
        let client = &self.etcd.client;
        let layout = &self.etcd.layout;
        let lease = self.etcd.location().lease;
        loop {
            match client.race(lease / 4, |member| self.renew(member)).await {
                Ok((sent, reply)) if self.elected_at(&reply).is_some() => {
                    self.lease_timer.renew(sent);
                    self.heir
                        .send_replace(decode(&reply, &layout.handover()).unwrap_or_default());
                    client
                        .wait_for_change(layout.election(), reply.header.revision, lease / 10)
                        .await;
                }
                Ok(_) | Err(Fault::LeaseGone) => return,
                Err(_) => sleep(PAUSE_AFTER_FAULT).await,
            }
        }
    }

    /// A keep-alive does not pass through raft, so a member that wrongly thinks that it leads etcd may acknowledge
    /// it. That member could not also answer a linearizable read.
    async fn renew(&self, member: &Member) -> Result<(Moment, TxnReply), Fault> {
        let (sent, layout) = (Moment::now(), &self.etcd.layout);
        if member.call(&KeepAlive { lease: self.id }).await?.seconds <= 0 {
            return Err(Fault::LeaseGone);
        }
        Ok((
            sent,
            member
                .call(&Txn::of([
                    Op::get(&layout.leader()),
                    Op::get(&layout.handover()),
                ]))
                .await?,
        ))
    }
}
