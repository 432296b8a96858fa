//! Which store a state directory uses, and the ways to open it.

use std::io::ErrorKind;
use std::sync::Arc;

use adm_controllers::tools::relocation::{self, Holding, Place, Side};
use serde::{Deserialize, Serialize};

use super::etcd::{Etcd, EtcdElection};
use super::seal::{self, Unsealed};
use super::{
    Candidate, Election, Error, Location, Sqlite, StateDirectory, Store, Term, WriterLock,
    read_ledger,
};

#[derive(Default, Serialize, Deserialize)]
struct Choice {
    location: Location,
    /// One that has never answered may be a typing mistake, and nothing is lost by leaving it.
    answered: bool,
}

impl StateDirectory {
    /// SQLite, unless another store was chosen.
    pub fn location(&self) -> Result<Location, Error> {
        Ok(self.choice()?.location)
    }

    /// Makes `location` the store of every later command. An etcd that is away is no error, unless the cluster's
    /// state might be left behind.
    pub async fn choose_store(&self, location: &Location, _lock: &WriterLock) -> Result<(), Error> {
        let wanted = self.look_at(location).await?;
        let is_same = self.place(&self.location()?).is(&wanted.place);
        let current = if is_same {
            wanted.clone()
        } else {
            self.look_at_current().await?
        };
        relocation::switch(&current, &wanted)?;
        self.remember(
            location,
            wanted.holding != Holding::Unknown || (is_same && self.choice()?.answered),
        )
    }

    /// `None` if no operator has ever run here. Nothing is created.
    pub fn open_to_read(&self) -> Result<Option<Arc<dyn Store>>, Error> {
        let location = self.location()?;
        let store: Option<Box<dyn Store>> = match &location {
            Location::Sqlite => self
                .existing_database()?
                .map(|database| Box::new(database) as _),
            Location::Etcd(etcd) => Some(Box::new(Etcd::new(etcd)?)),
        };
        Ok(store.map(|store| {
            Arc::new(Unsealed {
                store,
                place: self.place(&location),
            }) as _
        }))
    }

    /// Refused at once while another operator leads. Call `resign` when done.
    pub async fn open_to_write(&self, _lock: &WriterLock) -> Result<Arc<dyn Term>, Error> {
        let Choice { location, answered } = self.choice()?;
        let term = self.seize(&location).await?;
        let usable = seal::refuse_if_sealed(&*term, &self.place(&location)).await;
        let first_use = !answered && location != Location::Sqlite;
        match usable.and_then(|()| {
            if first_use {
                self.remember(&location, true)
            } else {
                Ok(())
            }
        }) {
            Ok(()) => Ok(term),
            Err(error) => {
                term.resign().await;
                Err(error)
            }
        }
    }

    /// For a command that writes the state with no operator. Refused at once while one holds it.
    pub async fn as_writer<T, E: From<Error>>(
        &self,
        work: impl AsyncFnOnce(Arc<dyn Term>) -> Result<T, E>,
    ) -> Result<T, E> {
        let lock = self.lock()?;
        let term = self.open_to_write(&lock).await?;
        let result = work(term.clone()).await;
        term.resign().await;
        result
    }

    /// `None` for a store that cannot be shared. It fails on what a person must put right, and not on an etcd that
    /// is away.
    pub async fn election(
        &self,
        candidate: Candidate,
        _lock: &WriterLock,
    ) -> Result<Option<Arc<dyn Election>>, Error> {
        let Choice { location, answered } = self.choice()?;
        let Location::Etcd(etcd) = &location else {
            return Ok(None);
        };
        let (etcd, state) = (Etcd::new(etcd)?, self.clone());
        let election = EtcdElection::new(etcd, candidate).on_first_answer(move || {
            if answered {
                Ok(())
            } else {
                state.remember(&location, true)
            }
        });
        match election.check().await {
            Ok(()) | Err(Error::Away { .. }) => Ok(Some(Arc::new(election))),
            Err(error) => Err(error),
        }
    }

    /// Becomes the writer of `location`, sealed or not.
    pub(super) async fn seize(&self, location: &Location) -> Result<Arc<dyn Term>, Error> {
        match location {
            Location::Sqlite => Ok(Arc::new(Sqlite::open(&self.database())?)),
            Location::Etcd(etcd) => {
                let candidate = Candidate::new(self.full_name(), None);
                EtcdElection::new(Etcd::new(etcd)?, candidate)
                    .win_now()
                    .await
            }
        }
    }

    pub(super) fn place(&self, location: &Location) -> Place {
        match location {
            Location::Sqlite => Place::File(format!("{}/adm.db", self.full_name())),
            Location::Etcd(etcd) => etcd.place(),
        }
    }

    pub(super) fn remember(&self, location: &Location, answered: bool) -> Result<(), Error> {
        let path = self.choice_file();
        let choice = Choice {
            location: location.clone(),
            answered,
        };
        self.write_private(
            &path,
            &serde_json::to_vec(&choice).map_err(|cause| Error::unusable(&path, cause))?,
        )
    }

    /// The store in use may refuse us, as when its password has changed, and that must not bar the way to another.
    pub(super) async fn look_at_current(&self) -> Result<Side, Error> {
        let Choice { location, answered } = self.choice()?;
        let assume = |holding| {
            Ok(Side {
                place: self.place(&location),
                holding,
            })
        };
        match location {
            Location::Sqlite => self.look_at(&location).await,
            Location::Etcd(_) if answered => self
                .look_at(&location)
                .await
                .or_else(|_| assume(Holding::Unknown)),
            Location::Etcd(_) => assume(Holding::Nothing),
        }
    }

    async fn look_at(&self, location: &Location) -> Result<Side, Error> {
        let look = async || match location {
            Location::Sqlite => match self.existing_database()? {
                Some(database) => holding(&database, None).await,
                None => Ok(Holding::Nothing),
            },
            Location::Etcd(etcd) => {
                let etcd = Etcd::new(etcd)?;
                holding(&etcd, etcd.shared_name().await?).await
            }
        };
        let holding = match look().await {
            Err(Error::Away { .. }) => Holding::Unknown,
            other => other?,
        };
        Ok(Side {
            place: self.place(location),
            holding,
        })
    }

    fn existing_database(&self) -> Result<Option<Sqlite>, Error> {
        let path = self.database();
        let exists = path
            .try_exists()
            .map_err(|cause| Error::unusable(self.path(), cause))?;
        exists.then(|| Sqlite::open(&path)).transpose()
    }

    fn choice(&self) -> Result<Choice, Error> {
        let path = self.choice_file();
        match std::fs::read(&path) {
            Ok(bytes) => {
                serde_json::from_slice(&bytes).map_err(|cause| Error::unusable(&path, cause))
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Choice::default()),
            Err(cause) => Err(Error::unusable(&path, cause)),
        }
    }
}

pub(super) async fn holding(
    store: &dyn Store,
    shared_name: Option<String>,
) -> Result<Holding, Error> {
    if let Some(seal) = seal::read(store).await? {
        return Ok(Holding::Sealed(seal));
    }
    let has_revision = read_ledger(store)
        .await?
        .is_some_and(|ledger| ledger.revision.is_some());
    Ok(if has_revision {
        Holding::Cluster { shared_name }
    } else {
        Holding::Nothing
    })
}
