//! The record that keeps a store out of use while its state is, or may be, in use elsewhere.

use adm_controllers::tools::relocation::{Place, Seal};
use async_trait::async_trait;

use super::{Entry, Error, Store, Write};

pub const KEY: &str = "store/seal";

async fn entry(store: &dyn Store) -> Result<Option<Entry>, Error> {
    Ok(store
        .list(KEY)
        .await?
        .into_iter()
        .find(|entry| entry.key == KEY))
}

pub async fn read(store: &dyn Store) -> Result<Option<Seal>, Error> {
    let seal = entry(store)
        .await?
        .map(|entry| serde_json::from_str(&entry.value));
    seal.transpose().map_err(|cause| Error::Damaged {
        key: KEY.into(),
        cause,
    })
}

pub async fn refuse_if_sealed(store: &dyn Store, place: &Place) -> Result<(), Error> {
    read(store)
        .await?
        .map_or(Ok(()), |seal| Err(seal.objection(place.clone()).into()))
}

/// The write that sets the seal, or with `None` removes it.
pub async fn change(store: &dyn Store, seal: Option<Seal>) -> Result<Write, Error> {
    let expect = entry(store).await?.map(|entry| entry.version);
    Ok(Write {
        key: KEY.into(),
        expect,
        value: seal.map(|seal| serde_json::json!(seal).to_string()),
    })
}

/// Reads a store for as long as it has no seal.
pub struct Unsealed {
    pub store: Box<dyn Store>,
    pub place: Place,
}

#[async_trait]
impl Store for Unsealed {
    async fn list(&self, prefix: &str) -> Result<Vec<Entry>, Error> {
        let entries = self.store.list(prefix).await?;
        refuse_if_sealed(&*self.store, &self.place)
            .await
            .map(|()| entries)
    }

    async fn commit(&self, _: Vec<Write>) -> Result<i64, Error> {
        Err(Error::Deposed)
    }
}
