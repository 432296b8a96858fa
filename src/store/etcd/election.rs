//! The election: whoever creates the leader's key leads, until the lease on that key ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::fault::Fault;
use super::layout::{FORMAT, Label};
use super::lease::{self, Lease};
use super::member::locked;
use super::term::EtcdTerm;
use super::wire::{Compare, Op, Span, Txn, TxnReply};
use super::writer::Writer;
use super::{Etcd, decode, encode};
use crate::store::{Candidate, Election, Error, Term, seal};

type Hook = Box<dyn Fn() -> Result<(), Error> + Send>;

pub struct EtcdElection {
    etcd: Etcd,
    candidate: Candidate,
    on_first_answer: Mutex<Option<Hook>>,
    was_in_use: AtomicBool,
    hindrance: Mutex<Option<Arc<Error>>>,
}

struct Survey {
    reply: TxnReply,
    label: Option<Label>,
    leader: Option<Candidate>,
    /// Another candidate that has asked for a handover.
    heir: Option<Candidate>,
}

impl Survey {
    fn ahead(&self) -> Option<&Candidate> {
        self.leader.as_ref().or(self.heir.as_ref())
    }
}

impl EtcdElection {
    pub fn new(etcd: Etcd, candidate: Candidate) -> Self {
        Self {
            etcd,
            candidate,
            on_first_answer: None.into(),
            was_in_use: false.into(),
            hindrance: None.into(),
        }
    }

    /// No bid is made before `hook` has succeeded.
    pub fn on_first_answer(self, hook: impl Fn() -> Result<(), Error> + Send + 'static) -> Self {
        Self {
            on_first_answer: Mutex::new(Some(Box::new(hook))),
            ..self
        }
    }

    /// Whether this candidate could ever lead. Nothing is written.
    pub async fn check(&self) -> Result<(), Error> {
        self.survey().await?;
        self.refuse_if_sealed().await?;
        // etcd checks the right to make every operation, even in a branch that is not taken.
        let layout = &self.etcd.layout;
        let never = Compare::created_at(&layout.label(), -1);
        let then = vec![Op::delete(layout.election())];
        self.etcd
            .transact(&Txn {
                when: vec![never],
                then,
                otherwise: Vec::new(),
            })
            .await
            .map(drop)
    }

    /// Leads at once or not at all. A seal does not stop it.
    pub async fn win_now(&self) -> Result<Arc<dyn Term>, Error> {
        loop {
            let survey = self.survey().await?;
            if let Some(leader) = survey.ahead().cloned() {
                return Err(Error::Led {
                    place: self.etcd.location().place(),
                    leader,
                });
            }
            if let Some(term) = self.bid(survey).await? {
                return Ok(term);
            }
        }
    }

    async fn survey(&self) -> Result<Survey, Error> {
        let layout = &self.etcd.layout;
        let keys = [layout.label(), layout.leader(), layout.handover()];
        let was_in_use = self.was_in_use.load(Relaxed);
        let reply = self
            .etcd
            .transact(&Txn::of(keys.map(|key| Op::get(&key))))
            .await?;
        let label = self.etcd.label(&reply)?;
        if label.is_none() && was_in_use {
            let cause =
                "the state in it has been erased; start this operator again to begin afresh";
            return Err(self.etcd.error(Fault::Refused(cause.into())));
        }
        self.was_in_use.fetch_or(label.is_some(), Relaxed);
        let mut hook = locked(&self.on_first_answer);
        hook.as_ref().map_or(Ok(()), |hook| hook())?;
        *hook = None;
        let heir =
            decode::<Candidate>(&reply, &layout.handover())?.filter(|heir| *heir != self.candidate);
        Ok(Survey {
            leader: decode(&reply, &layout.leader())?,
            heir,
            label,
            reply,
        })
    }

    /// `None` if anything has changed since `survey`.
    async fn bid(&self, survey: Survey) -> Result<Option<Arc<dyn Term>>, Error> {
        let (layout, id) = (&self.etcd.layout, lease::random_id());
        let unchanged = |key: String| Compare::changed_at(&key, survey.reply.changed_at(&key));
        let when = [layout.label(), layout.leader(), layout.handover()]
            .map(unchanged)
            .into();
        let mut then = vec![
            Op::put_leased(&layout.leader(), encode(&self.candidate), id),
            Op::delete(Span::one(&layout.handover())),
        ];
        let label = survey.label.unwrap_or_else(|| {
            let label = Label {
                format: FORMAT,
                id: uuid::Uuid::new_v4().to_string(),
            };
            then.push(Op::put(&layout.label(), encode(&label)));
            label
        });
        then.push(Op::get(&layout.leader()));
        let bid = Txn {
            when,
            then,
            otherwise: vec![Op::get(&layout.leader())],
        };
        let Some((lease, elected_at)) = Lease::bid(&self.etcd, id, bid).await? else {
            return Ok(None);
        };
        self.was_in_use.store(true, Relaxed);
        Ok(Some(Arc::new(EtcdTerm {
            etcd: self.etcd.clone(),
            lease,
            writer: Writer::new(self.etcd.clone(), elected_at),
            holder: self.candidate.clone(),
            shared_name: self.etcd.name_of(&label),
        })))
    }

    async fn refuse_if_sealed(&self) -> Result<(), Error> {
        seal::refuse_if_sealed(&self.etcd, &self.etcd.location().place()).await
    }

    /// Bids if the way is clear, and otherwise waits a while for a change.
    async fn take_turn(&self) -> Result<Option<Arc<dyn Term>>, Error> {
        let survey = self.survey().await?;
        if survey.ahead().is_some() {
            locked(&self.hindrance).take();
            let revision = survey.reply.header.revision;
            let at_most = self.etcd.location().lease / 10;
            self.etcd
                .client
                .wait_for_change(self.etcd.layout.election(), revision, at_most)
                .await;
            return Ok(None);
        }
        self.refuse_if_sealed().await?;
        let Some(term) = self.bid(survey).await? else {
            return Ok(None);
        };
        // A whole copy may have come between.
        self.refuse_if_sealed().await?;
        locked(&self.hindrance).take();
        Ok(term.is_held().then_some(term))
    }
}

#[async_trait]
impl Election for EtcdElection {
    async fn campaign(&self) -> Arc<dyn Term> {
        loop {
            match self.take_turn().await {
                Ok(Some(term)) => return term,
                Ok(None) => {}
                Err(error) => {
                    *locked(&self.hindrance) = Some(error.into());
                    tokio::time::sleep(self.etcd.location().lease / 10).await;
                }
            }
        }
    }

    async fn leader(&self) -> Result<Option<Candidate>, Error> {
        Ok(self.survey().await?.leader)
    }

    async fn ask_for_handover(&self) -> Result<(), Error> {
        self.survey().await?;
        let id = lease::random_id();
        self.etcd
            .client
            .grant(id)
            .await
            .map_err(|fault| self.etcd.error(fault))?;
        let request = Op::put_leased(&self.etcd.layout.handover(), encode(&self.candidate), id);
        self.etcd.transact(&Txn::of([request])).await.map(drop)
    }

    fn hindrance(&self) -> Option<Arc<Error>> {
        locked(&self.hindrance).clone()
    }
}
