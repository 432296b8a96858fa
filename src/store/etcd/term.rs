//! A leader's time in etcd.

use async_trait::async_trait;

use super::Etcd;
use super::client::PAUSE_AFTER_FAULT;
use super::lease::Lease;
use super::writer::Writer;
use crate::store::{Candidate, Entry, Error, Store, Term, Write};

pub struct EtcdTerm {
    pub etcd: Etcd,
    pub lease: Lease,
    pub writer: Writer,
    pub holder: Candidate,
    pub shared_name: String,
}

impl EtcdTerm {
    async fn while_held<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let result = tokio::select! {
            biased;
            () = self.lost() => Err(Error::Deposed),
            result = work => result,
        };
        if matches!(result, Err(Error::Deposed)) {
            self.lease.lease_timer.end();
        }
        result
    }
}

#[async_trait]
impl Store for EtcdTerm {
    async fn list(&self, prefix: &str) -> Result<Vec<Entry>, Error> {
        let began = tokio::time::Instant::now();
        loop {
            match self.etcd.list(prefix).await {
                Err(Error::Away { .. })
                    if self.is_held() && began.elapsed() < self.etcd.location().lease =>
                {
                    tokio::time::sleep(PAUSE_AFTER_FAULT).await
                }
                Err(Error::Away { .. }) if !self.is_held() => return Err(Error::Deposed),
                result => return result,
            }
        }
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<i64, Error> {
        self.while_held(self.writer.commit(writes)).await
    }
}

#[async_trait]
impl Term for EtcdTerm {
    fn shared_name(&self) -> Option<String> {
        Some(self.shared_name.clone())
    }

    fn is_held(&self) -> bool {
        self.lease.lease_timer.left().is_some()
    }

    async fn lost(&self) {
        self.lease.lease_timer.over().await
    }

    async fn asked_to_yield(&self) {
        let is_rival =
            |heir: &Option<Candidate>| heir.as_ref().is_some_and(|heir| *heir != self.holder);
        if self.lease.heir.clone().wait_for(is_rival).await.is_err() {
            std::future::pending().await
        }
    }

    async fn resign(&self) {
        self.lease.revoke().await
    }

    /// The leader's key goes too, so this must not give up when the term ends.
    async fn erase(&self) -> Result<(), Error> {
        if !self.is_held() {
            return Err(Error::Deposed);
        }
        let erased = tokio::time::timeout(self.etcd.location().lease, self.writer.erase()).await;
        erased.unwrap_or(Err(Error::Deposed))
    }
}
