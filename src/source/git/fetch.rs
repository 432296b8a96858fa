//! One fetch: ask the remote what the ref is, download it, check its signature, and read its manifests.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use adm_controllers::model::diagnostic::{Code, Diagnostic, Position};
use adm_controllers::model::names::CommitId;
use adm_controllers::state::observed::git::Fetched;
use adm_controllers::state::revision::Origin;

use super::command::{Error, Git, one_line};
use super::mirror::Mirror;
use super::{Checkouts, Settings, Signers, tree};
use crate::source::Reading;

pub const ANSWER_WITHIN: Duration = Duration::from_secs(20);
const MAX_COMMIT_BYTES: u64 = 4 << 30;
const LONGEST_COMPLAINT: usize = 600;
/// The mirror's name for what was downloaded last.
const FOLLOWED: &str = "refs/adm/followed";
const EVERYTHING: [&str; 2] = [
    "+refs/heads/*:refs/adm/heads/*",
    "+refs/tags/*:refs/adm/tags/*",
];

/// A ref of the remote.
pub struct Advertised {
    id: String,
    name: String,
}

/// What never changes about a commit.
struct Known {
    origin: Origin,
    history: Arc<BTreeSet<CommitId>>,
    bytes: u64,
    submodules: Arc<BTreeSet<PathBuf>>,
}

pub struct Fetcher {
    settings: Settings,
    checkouts: Arc<Checkouts>,
    last: Option<Known>,
}

impl Fetcher {
    pub fn new(settings: Settings, checkouts: Arc<Checkouts>) -> Self {
        Self {
            settings,
            checkouts,
            last: None,
        }
    }

    /// Safe to cancel.
    pub async fn ask(&self) -> Result<Vec<Advertised>, Error> {
        let Settings { url, reference, .. } = &self.settings;
        let patterns = if reference.as_id().is_some() {
            Vec::new()
        } else {
            reference.names()
        };
        let git = Git::within(&self.checkouts.root().join("none")).args([
            "ls-remote",
            "--",
            url.with_secrets(),
        ]);
        let listing = git.args(patterns).text(ANSWER_WITHIN).await?;
        let lines = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(lines
            .map(|(id, name)| Advertised {
                id: id.into(),
                name: name.into(),
            })
            .collect())
    }

    pub async fn finish(&mut self, answer: Result<Vec<Advertised>, Error>) -> Fetched {
        let fetched = async { self.bring(&answer?).await }.await;
        fetched.unwrap_or_else(|error| Fetched::Failed(self.presentable(&error.to_string())))
    }

    fn presentable(&self, complaint: &str) -> String {
        one_line(&self.settings.url.scrub(complaint), LONGEST_COMPLAINT)
    }

    async fn bring(&mut self, advertised: &[Advertised]) -> Result<Fetched, Error> {
        self.checkouts.create()?;
        let commit = match self.download(advertised).await? {
            Ok(commit) => commit,
            Err(fault) => return Ok(Fetched::NoCommit(fault)),
        };
        let mirror = Mirror::for_id(self.checkouts.root(), commit.as_str());
        let known = match self.last.take().filter(|last| last.origin.commit == commit) {
            Some(known) => known,
            None => {
                let origin = mirror.origin(&commit, &self.settings.path).await?;
                let history = mirror.history(&commit);
                let history = history.await?.into();
                let inventory = mirror.inventory(&commit).await?;
                Known {
                    origin,
                    history,
                    bytes: inventory.bytes,
                    submodules: inventory.submodules.into(),
                }
            }
        };
        self.checkouts.tidy().await?;
        let files = self.read(&mirror, &known).await?;
        let Known {
            origin, history, ..
        } = self.last.insert(known);
        Ok(Fetched::Commit {
            origin: origin.clone(),
            history: history.clone(),
            files,
        })
    }

    async fn download(
        &self,
        advertised: &[Advertised],
    ) -> Result<Result<CommitId, Diagnostic>, Error> {
        let Settings { url, reference, .. } = &self.settings;
        let unknown = |message: String, help: &str| {
            Diagnostic::error(Code::UnknownRef, &Position::folder(), message, help)
        };
        let names = reference.names();
        let named: Vec<_> = advertised
            .iter()
            .filter(|one| names.contains(&one.name))
            .collect();
        let mirror = Mirror::for_id(
            self.checkouts.root(),
            advertised.first().map_or("", |one| &one.id),
        );
        let commit = match (&named[..], reference.as_id()) {
            ([_, _, ..], _) => {
                let help = format!("delete one, or give `--ref {}`", names.join("` or `--ref "));
                return Ok(Err(unknown(
                    format!("`{reference}` is both a branch and a tag of {url}"),
                    &help,
                )));
            }
            ([Advertised { id, name }], _) => {
                // A download that was cut off may have left the commit without its files, but then moved no ref.
                let followed = mirror.commit(FOLLOWED).await?;
                if followed.is_none() || followed != mirror.commit(id).await? {
                    mirror
                        .download(url, &[&format!("+{name}:{FOLLOWED}")])
                        .await?;
                }
                mirror.commit(FOLLOWED).await?
            }
            ([], Some(id)) if self.last.is_some() && mirror.commit(id).await?.is_some() => {
                mirror.commit(id).await?
            }
            ([], Some(id)) if !advertised.is_empty() => {
                mirror.download(url, &EVERYTHING).await?;
                mirror.commit(id).await?
            }
            ([], _) => None,
        };
        let missing = || format!("{url} has no branch, tag or commit `{reference}`");
        Ok(commit.ok_or_else(|| unknown(missing(), "push it, or give another `--ref`")))
    }

    /// Done at every fetch, since keys are revoked and the files that `fromFile` names change.
    async fn read(
        &self,
        mirror: &Mirror,
        Known {
            origin,
            bytes,
            submodules,
            ..
        }: &Known,
    ) -> Result<Reading, Error> {
        let refuse = |code, message: String, help| {
            Ok(Err(vec![Diagnostic::error(
                code,
                &Position::folder(),
                message,
                help,
            )]))
        };
        let short = origin.commit.short();
        if let Some(signers) = &self.settings.signers
            && let Some(objection) = mirror.distrust(&origin.commit, signers).await?
        {
            let detail = if objection.is_empty() {
                objection
            } else {
                format!(": {}", self.presentable(&objection))
            };
            let help = match signers {
                Signers::Listed(_) => {
                    "push a commit that is signed by one of the `--allowed-signers`"
                }
                Signers::TrustedByGit => {
                    "push a signed commit, whose key the operator's user trusts fully"
                }
            };
            return refuse(
                Code::Untrusted,
                format!("commit {short} is not signed by a trusted key{detail}"),
                help,
            );
        }
        if *bytes > MAX_COMMIT_BYTES {
            let message = format!(
                "commit {short} holds more than {} GiB",
                MAX_COMMIT_BYTES >> 30
            );
            return refuse(
                Code::TooLarge,
                message,
                "keep the manifests in a smaller repository",
            );
        }
        let tree = match self.checkouts.check_out_newest(&origin.commit).await {
            Err(error @ Error::Failed { .. }) => {
                let message = format!(
                    "commit {short} cannot be checked out: {}",
                    self.presentable(&error.to_string())
                );
                return refuse(
                    Code::Unreadable,
                    message,
                    "mend the commit, or make room in the state directory",
                );
            }
            tree => tree?,
        };
        let (path, submodules) = (origin.path.clone(), submodules.clone());
        Ok(
            tokio::task::spawn_blocking(move || tree::read(&tree, &path, &submodules))
                .await
                .map_err(io::Error::from)?,
        )
    }
}
