//! Follows a ref of a Git repository. Fetching runs in a task of its own, so a Git that hangs holds up nothing.

mod address;
mod checkouts;
mod command;
mod fetch;
mod mirror;
mod tree;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use adm_controllers::state::observed::git::{Fetched, Repository};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

pub use self::address::{InnerPath, Ref, Url};
pub use self::checkouts::Checkouts;
use self::fetch::{ANSWER_WITHIN, Fetcher};
use super::Offer;
use crate::store::StateDirectory;

/// Long enough to learn that a remote does not answer, and shorter than a command waits for the operator.
const SYNC_WITHIN: Duration = ANSWER_WITHIN.saturating_add(Duration::from_secs(3));

#[derive(Clone)]
pub struct Settings {
    pub url: Url,
    pub reference: Ref,
    pub path: InnerPath,
    pub interval: Duration,
    /// Without any, commits need no signature.
    pub signers: Option<Signers>,
}

#[derive(Clone)]
pub enum Signers {
    /// The user's keyring, and the allowed-signers file that their Git config names.
    TrustedByGit,
    /// Only the SSH keys in this allowed-signers file.
    Listed(PathBuf),
}

/// Counts the requests to fetch at once.
type Ticket = u64;

pub struct GitWatch {
    settings: Settings,
    checkouts: Arc<Checkouts>,
    /// Where the last operator's relative paths started. They still do until a commit is in force.
    earlier_folder: Option<PathBuf>,
    asked: watch::Sender<Ticket>,
    poller: Option<Poller>,
}

struct Poller {
    /// With the last request that was made before the fetch began.
    results: watch::Receiver<(Ticket, Fetched)>,
    _task: AbortOnDropHandle<()>,
}

impl GitWatch {
    /// Nothing is written or fetched before the first reading.
    pub fn new(settings: Settings, state: &StateDirectory) -> Self {
        let checkouts = Arc::new(Checkouts::new(
            state.path().join(crate::store::StateDirectory::GIT),
        ));
        let earlier_folder = state.folder().filter(|folder| {
            !folder.ends_with(Path::new(crate::store::StateDirectory::GIT).join(checkouts::LINK))
        });
        Self {
            settings,
            checkouts,
            earlier_folder,
            asked: watch::Sender::new(0),
            poller: None,
        }
    }

    pub fn folder(&self) -> &Path {
        self.checkouts.link()
    }

    /// The result of the last fetch that this watch has made. What an earlier one left in the mirror is never offered.
    pub fn latest(&mut self) -> Offer {
        let fetched = self.results().borrow_and_update().1.clone();
        self.offer(fetched)
    }

    pub async fn fetch_now(&mut self) -> Offer {
        self.asked.send_modify(|ticket| *ticket += 1);
        let ticket = *self.asked.borrow();
        // A copy waits, so that `changed` still tells of a result that this passes over.
        let mut results = self.results().clone();
        let answered = timeout(
            SYNC_WITHIN,
            results.wait_for(|(answered, _)| *answered >= ticket),
        )
        .await;
        if answered.is_ok_and(|result| result.is_ok()) {
            self.latest()
        } else {
            self.offer(Fetched::NotYet)
        }
    }

    /// Returns when a fetch has ended. Safe to cancel.
    pub async fn changed(&mut self) {
        if self.results().changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Stops fetching, and forgets the last result, which another leader may pass meanwhile.
    pub fn rest(&mut self) {
        self.poller = None;
    }

    fn offer(&self, fetched: Fetched) -> Offer {
        let Settings {
            url,
            reference,
            path,
            ..
        } = &self.settings;
        let repository = Repository {
            url: url.to_string(),
            reference: reference.to_string(),
            path: path.to_string(),
        };
        Offer::Git(repository, fetched, self.checkouts.clone())
    }

    fn results(&mut self) -> &mut watch::Receiver<(Ticket, Fetched)> {
        let start = || {
            let checkouts = self.checkouts.clone();
            // Every fetch makes the folder too, and reports it if that fails.
            if let (Ok(()), Some(folder)) = (checkouts.create(), self.earlier_folder.take()) {
                checkouts.point_at(&folder).ok();
            }
            let (sender, results) = watch::channel((0, Fetched::NotYet));
            let fetcher = Fetcher::new(self.settings.clone(), checkouts.clone());
            let polling = poll(
                fetcher,
                self.settings.interval,
                self.asked.subscribe(),
                sender,
            );
            let task = tokio::spawn(async move {
                tokio::join!(polling, checkouts.keep_tidy());
            });
            Poller {
                results,
                _task: AbortOnDropHandle::new(task),
            }
        };
        &mut self.poller.get_or_insert_with(start).results
    }
}

async fn poll(
    mut fetcher: Fetcher,
    interval: Duration,
    mut asked: watch::Receiver<Ticket>,
    results: watch::Sender<(Ticket, Fetched)>,
) {
    loop {
        let ticket = *asked.borrow_and_update();
        // A request does not queue behind a routine question that may hang. Nor does it cut another request's short.
        let is_routine = ticket == results.borrow().0;
        let answer = tokio::select! {
            biased;
            Ok(()) = asked.changed(), if is_routine => continue,
            answer = fetcher.ask() => answer,
        };
        results.send_replace((ticket, fetcher.finish(answer).await));
        tokio::select! {
            Ok(()) = asked.changed() => {}
            () = sleep(interval) => {}
        }
    }
}

impl fmt::Display for GitWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.settings.reference, self.settings.url)
    }
}
