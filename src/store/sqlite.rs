//! The store as one SQLite file.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::{Entry, Error, Store, Term, Write};

/// Covers the tables and the JSON in them. Raise it with a migration in `prepare`.
const FORMAT: u32 = 1;

pub struct Sqlite {
    path: PathBuf,
    connection: Arc<Mutex<Connection>>,
}

impl Sqlite {
    /// Opens the file, creating it if need be.
    pub fn open(path: &Path) -> Result<Self, Error> {
        // SQLite gives its other files this one's mode. To open and close one that exists would drop SQLite's locks.
        match File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)
        {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                return Err(Error::unusable(path, cause));
            }
            created => drop(created),
        }
        let mut connection =
            Connection::open(path).map_err(|cause| Error::unusable(path, cause))?;
        match prepare(&mut connection).map_err(|cause| Error::unusable(path, cause))? {
            FORMAT => Ok(Self {
                path: path.into(),
                connection: Arc::new(Mutex::new(connection)),
            }),
            found => Err(Error::TooNew {
                place: path.display().to_string(),
                found,
                known: FORMAT,
            }),
        }
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let connection = self.connection.clone();
        let task = tokio::task::spawn_blocking(move || {
            work(&mut connection.lock().unwrap_or_else(PoisonError::into_inner))
        });
        let result = task
            .await
            .map_err(|cause| Error::unusable(&self.path, cause))?;
        result.map_err(|cause| Error::unusable(&self.path, cause))
    }
}

/// Gives the file's format.
fn prepare(connection: &mut Connection) -> rusqlite::Result<u32> {
    connection.pragma_update(None, "synchronous", "FULL")?;
    let format = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format != 0 {
        return Ok(format);
    }
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(
        "CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, version INTEGER NOT NULL, value TEXT NOT NULL);
         CREATE TABLE IF NOT EXISTS commits AS SELECT 0 AS count;",
    )?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()?;
    Ok(FORMAT)
}

#[async_trait]
impl Store for Sqlite {
    async fn list(&self, prefix: &str) -> Result<Vec<Entry>, Error> {
        let range = [prefix.to_owned(), format!("{prefix}{}", char::MAX)];
        self.run(move |connection| {
            let mut query = connection.prepare(
                "SELECT key, version, value FROM records WHERE key >= ? AND key < ? ORDER BY key",
            )?;
            query
                .query_map(range, |row| {
                    Ok(Entry {
                        key: row.get(0)?,
                        version: row.get(1)?,
                        value: row.get(2)?,
                    })
                })?
                .collect()
        })
        .await
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<i64, Error> {
        self.run(move |connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let version = transaction.query_row(
                "UPDATE commits SET count = count + 1 RETURNING count",
                [],
                |row| row.get(0),
            )?;
            for Write { key, expect, value } in writes {
                let found = transaction.query_row(
                    "SELECT version FROM records WHERE key = ?",
                    [&key],
                    |row| row.get(0),
                );
                if found.optional()? != expect {
                    return Ok(Err(Error::Conflict(key)));
                }
                match value {
                    Some(value) => transaction.execute(
                        "REPLACE INTO records VALUES (?, ?, ?)",
                        (key, version, value),
                    )?,
                    None => transaction.execute("DELETE FROM records WHERE key = ?", [key])?,
                };
            }
            transaction.commit()?;
            Ok(Ok(version))
        })
        .await?
    }
}

/// The state directory's lock decides who writes, so the term lasts as long as the process.
#[async_trait]
impl Term for Sqlite {
    fn shared_name(&self) -> Option<String> {
        None
    }

    fn is_held(&self) -> bool {
        true
    }

    async fn lost(&self) {
        std::future::pending().await
    }

    async fn asked_to_yield(&self) {
        std::future::pending().await
    }

    async fn resign(&self) {}

    async fn erase(&self) -> Result<(), Error> {
        Ok(())
    }
}
