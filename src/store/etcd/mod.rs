//! The store in etcd, which several operators can share.

mod client;
mod credentials;
mod dial;
mod election;
mod fault;
mod layout;
mod lease;
mod lease_timer;
mod member;
mod reader;
mod term;
mod upkeep;
mod wire;
mod writer;

use std::sync::Arc;

use serde::de::DeserializeOwned;

use self::client::Client;
pub use self::election::EtcdElection;
use self::fault::Fault;
use self::layout::{FORMAT, Label, Layout};
use self::wire::{Op, Txn, TxnReply};
use super::{Error, EtcdLocation};

/// One prefix of one etcd. By itself it only reads.
#[derive(Clone)]
pub struct Etcd {
    client: Arc<Client>,
    layout: Layout,
}

impl Etcd {
    /// Checks the files that `location` names. Nothing is sent.
    pub fn new(location: &EtcdLocation) -> Result<Self, Error> {
        let etcd = Self {
            client: Client::new(location.clone().into()).into(),
            layout: Layout::new(&location.prefix),
        };
        credentials::tls(location)
            .and(credentials::login(location))
            .map_err(|fault| etcd.error(fault))?;
        Ok(etcd)
    }

    /// `None` until it has had a leader.
    pub async fn shared_name(&self) -> Result<Option<String>, Error> {
        let reply = self
            .transact(&Txn::of([Op::get(&self.layout.label())]))
            .await?;
        Ok(self.label(&reply)?.map(|label| self.name_of(&label)))
    }

    fn name_of(&self, label: &Label) -> String {
        format!("etcd:{} ({})", self.location().prefix, label.id)
    }

    fn location(&self) -> &EtcdLocation {
        &self.client.location
    }

    async fn transact(&self, txn: &Txn) -> Result<TxnReply, Error> {
        self.client
            .call(txn)
            .await
            .map_err(|fault| self.error(fault))
    }

    fn error(&self, fault: Fault) -> Error {
        let (place, cause) = (self.location().place(), fault.to_string());
        if fault.may_pass() && !matches!(fault, Fault::Untrusted(_)) {
            Error::Away { place, cause }
        } else {
            Error::Refused { place, cause }
        }
    }

    /// Refuses a newer format.
    fn label(&self, reply: &TxnReply) -> Result<Option<Label>, Error> {
        match decode::<Label>(reply, &self.layout.label())? {
            Some(Label { format: found, .. }) if found > FORMAT => Err(Error::TooNew {
                place: self.location().place().to_string(),
                found,
                known: FORMAT,
            }),
            label => Ok(label),
        }
    }
}

fn decode<T: DeserializeOwned>(reply: &TxnReply, key: &str) -> Result<Option<T>, Error> {
    let value = reply
        .get(key)
        .map(|found| serde_json::from_slice(&found.value));
    value.transpose().map_err(|cause| Error::Damaged {
        key: key.into(),
        cause,
    })
}

fn encode(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}
