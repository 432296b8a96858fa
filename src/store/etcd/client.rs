//! Calls to whichever member answers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::fault::Fault;
use super::member::{Login, Member};
use super::wire::{Grant, Request, Span, Watch, WatchCreate};
use crate::store::EtcdLocation;

pub const ANSWER_WITHIN: Duration = Duration::from_secs(5);
pub const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

pub struct Client {
    pub location: Arc<EtcdLocation>,
    login: Arc<Mutex<Login>>,
    members: Vec<Member>,
    /// The member to ask first.
    favourite: AtomicUsize,
}

impl Client {
    pub fn new(location: Arc<EtcdLocation>) -> Self {
        Self::with(location, Arc::default(), 0)
    }

    /// The same login over connections of its own, which belong to the runtime that first uses them.
    pub fn detached(&self) -> Self {
        Self::with(
            self.location.clone(),
            self.login.clone(),
            self.favourite.load(Relaxed),
        )
    }

    fn with(location: Arc<EtcdLocation>, login: Arc<Mutex<Login>>, favourite: usize) -> Self {
        let members = location
            .members
            .iter()
            .map(|at| Member::new(at.clone(), location.clone(), login.clone()));
        Self {
            members: members.collect(),
            location,
            login,
            favourite: favourite.into(),
        }
    }

    /// `request` may be carried out more than once, even after this has returned.
    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Reply, Fault> {
        self.race(ANSWER_WITHIN, |member| member.call(request))
            .await
    }

    /// Gives the first answer. Whenever a member fails or is slow, the next is asked as well.
    pub async fn race<'a, T, F>(
        &'a self,
        within: Duration,
        ask: impl Fn(&'a Member) -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let (count, first) = (self.members.len(), self.favourite.load(Relaxed));
        let mut idle: VecDeque<_> = (first..first + count).map(|index| index % count).collect();
        let (mut asked, mut faults) = (FuturesUnordered::new(), BTreeMap::new());
        let mut ask_next_at = Instant::now();
        let deadline = Instant::now() + within;
        let patience =
            (self.location.lease / 20).clamp(Duration::from_millis(200), Duration::from_secs(1));
        loop {
            if ask_next_at <= Instant::now()
                && let Some(index) = idle.pop_front()
            {
                let answer = ask(&self.members[index]);
                asked.push(async move { (index, answer.await) });
                ask_next_at = Instant::now() + patience;
            }
            tokio::select! {
                biased;
                Some((index, answer)) = asked.next() => match answer {
                    Err(fault @ (Fault::Away(_) | Fault::Untrusted(_) | Fault::StaleToken)) => {
                        self.members[index].hang_up();
                        faults.insert(index, fault);
                        idle.push_back(index);
                        ask_next_at = Instant::now() + PAUSE_AFTER_FAULT;
                        if faults.values().filter(|fault| matches!(fault, Fault::Untrusted(_))).count() == count {
                            break;
                        }
                    }
                    answer => {
                        if index != first {
                            self.members[first].hang_up();
                        }
                        self.favourite.store(index, Relaxed);
                        return answer;
                    }
                },
                () = sleep_until(deadline) => break,
                () = sleep_until(ask_next_at), if !idle.is_empty() => {}
            }
        }
        // A connection that has gone silent may never say so.
        self.members.iter().for_each(Member::hang_up);
        self.favourite.store((first + 1) % count, Relaxed);
        Err(self.sum_up(&faults))
    }

    fn sum_up(&self, faults: &BTreeMap<usize, Fault>) -> Fault {
        let each =
            self.members
                .iter()
                .enumerate()
                .map(|(index, member)| match faults.get(&index) {
                    Some(fault) => format!("{}: {fault}", member.address),
                    None => format!("{}: silent", member.address),
                });
        let text = each.collect::<Vec<_>>().join("; ");
        if faults
            .values()
            .any(|fault| matches!(fault, Fault::Untrusted(_)))
        {
            Fault::Untrusted(text)
        } else {
            Fault::Away(text)
        }
    }

    /// The caller picks the id, so that a repeated request makes no second lease.
    pub async fn grant(&self, lease: i64) -> Result<(), Fault> {
        match self
            .call(&Grant {
                seconds: self.location.lease.as_secs(),
                lease,
            })
            .await
        {
            Err(Fault::LeaseExists) => Ok(()),
            result => result,
        }
    }

    /// Returns once a key in `span` has changed since `revision`, and at the latest after `at_most`.
    pub async fn wait_for_change(&self, Span { key, end }: Span, revision: i64, at_most: Duration) {
        let request = Watch {
            create: WatchCreate {
                key,
                end,
                start_revision: revision.saturating_add(1),
            },
        };
        let watch = async {
            if let Ok(mut replies) = self.members[self.favourite.load(Relaxed)]
                .subscribe(request)
                .await
            {
                while let Ok(Some(reply)) = replies.message().await
                    && !reply.canceled
                {
                    if !reply.events.is_empty() {
                        return;
                    }
                }
            }
            sleep(PAUSE_AFTER_FAULT).await;
        };
        timeout(at_most, watch).await.ok();
    }
}
