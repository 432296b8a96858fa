//! A bare repository that caches what was fetched. Only the remote says which commit is the newest.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use adm_controllers::model::names::CommitId;
use adm_controllers::state::revision::Origin;
use walkdir::WalkDir;

use super::command::{Error, Git, one_line};
use super::{InnerPath, Signers, Url};

const DOWNLOAD_WITHIN: Duration = Duration::from_secs(10 * 60);
const WORK_WITHIN: Duration = Duration::from_secs(2 * 60);
/// A commit that lies further back counts as not being in the history, which asks for an approval too many at worst.
const ANCESTORS_LISTED: &str = "--max-count=200000";
const LONGEST_LABEL: usize = 200;
/// It outranks the repository's own `.gitattributes`: no filter runs, and files are written as they are stored.
const ATTRIBUTES: &str = "* -filter -text -ident -working-tree-encoding\n";

pub struct Mirror {
    path: PathBuf,
    format: &'static str,
}

/// What a commit holds.
pub struct Inventory {
    pub bytes: u64,
    pub submodules: BTreeSet<PathBuf>,
}

impl Mirror {
    /// The one in `root` for objects named like `id`: a repository has one hash function.
    pub fn for_id(root: &Path, id: &str) -> Self {
        let format = if id.len() == 64 { "sha256" } else { "sha1" };
        Self {
            path: root.join(format!("mirror-{format}")),
            format,
        }
    }

    fn git<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Git {
        Git::within(&self.path).args(arguments)
    }

    /// The commit that `name` is, or is a tag of, if it has been fetched.
    pub async fn commit(&self, name: &str) -> Result<Option<CommitId>, Error> {
        let name = format!("{name}^{{commit}}");
        match self
            .git([
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &name,
            ])
            .text(WORK_WITHIN)
            .await
        {
            Ok(id) => Ok(Some(id.into())),
            Err(Error::Failed { .. }) => Ok(None),
            Err(other) => Err(other),
        }
    }

    pub async fn download(&self, url: &Url, refspecs: &[&str]) -> Result<(), Error> {
        self.clear_debris();
        self.git([
            "init",
            "--quiet",
            "--bare",
            "--template=",
            "--object-format",
            self.format,
        ])
        .run(WORK_WITHIN)
        .await?;
        fs::create_dir_all(self.path.join("info"))?;
        fs::write(self.path.join("info/attributes"), ATTRIBUTES)?;
        let fetch = self.git([
            "fetch",
            "--quiet",
            "--prune",
            "--no-tags",
            "--update-shallow",
            "--no-write-fetch-head",
        ]);
        let fetch = fetch
            .args(["--no-recurse-submodules", "--", url.with_secrets()])
            .args(refspecs);
        fetch.run(DOWNLOAD_WITHIN).await.map(drop)
    }

    /// A Git that was killed leaves locks that would stop every later one, and half a pack.
    fn clear_debris(&self) {
        let is_debris = |name: &[u8]| name.ends_with(b".lock") || name.starts_with(b"tmp_");
        for entry in WalkDir::new(&self.path)
            .into_iter()
            .flatten()
            .filter(|it| is_debris(it.file_name().as_bytes()))
        {
            fs::remove_file(entry.path()).ok();
        }
    }

    pub async fn origin(&self, commit: &CommitId, path: &InnerPath) -> Result<Origin, Error> {
        let format = [
            "--no-show-signature",
            "--no-notes",
            "--encoding=UTF-8",
            "--format=%an <%ae>%n%s",
        ];
        let text = self
            .git(["log", "-1"])
            .args(format)
            .args([commit.as_str(), "--"])
            .text(WORK_WITHIN)
            .await?;
        let (author, subject) = text.split_once('\n').unwrap_or((&text, ""));
        let [author, subject] = [author, subject].map(|text| one_line(text, LONGEST_LABEL));
        Ok(Origin {
            commit: commit.clone(),
            author,
            subject,
            path: path.to_string(),
        })
    }

    pub async fn history(&self, commit: &CommitId) -> Result<BTreeSet<CommitId>, Error> {
        let ids = self
            .git(["rev-list", ANCESTORS_LISTED, commit.as_str(), "--"])
            .text(WORK_WITHIN)
            .await?;
        Ok(ids.lines().map(Into::into).collect())
    }

    /// Gives Git's objection to the commit's signature, if it has one.
    pub async fn distrust(
        &self,
        commit: &CommitId,
        signers: &Signers,
    ) -> Result<Option<String>, Error> {
        // Without this, any key in the keyring would do, whoever it belongs to.
        let mut git = self.git(["-c", "gpg.minTrustLevel=fully"]);
        if let Signers::Listed(file) = signers {
            let listed =
                OsString::from_iter([OsStr::new("gpg.ssh.allowedSignersFile="), file.as_os_str()]);
            git = git
                .args([
                    "-c",
                    "gpg.openpgp.program=false",
                    "-c",
                    "gpg.x509.program=false",
                    "-c",
                ])
                .args([listed]);
        }
        match git
            .args(["verify-commit", commit.as_str()])
            .run(WORK_WITHIN)
            .await
        {
            Ok(_) => Ok(None),
            Err(Error::Failed { complaint, .. }) => Ok(Some(complaint)),
            Err(other) => Err(other),
        }
    }

    pub async fn inventory(&self, commit: &CommitId) -> Result<Inventory, Error> {
        let listing = self
            .git(["ls-tree", "-r", "-l", "-z", "--full-tree", commit.as_str()])
            .run(WORK_WITHIN)
            .await?;
        let mut inventory = Inventory {
            bytes: 0,
            submodules: BTreeSet::new(),
        };
        for entry in listing.split(|byte| *byte == 0) {
            let mut halves = entry.splitn(2, |byte| *byte == b'\t');
            let (Some(facts), Some(path)) = (halves.next(), halves.next()) else {
                continue;
            };
            match String::from_utf8_lossy(facts)
                .split_whitespace()
                .collect::<Vec<_>>()[..]
            {
                [_, "commit", ..] => {
                    inventory.submodules.insert(OsStr::from_bytes(path).into());
                }
                [.., size] => {
                    inventory.bytes = inventory.bytes.saturating_add(size.parse().unwrap_or(0))
                }
                [] => {}
            }
        }
        Ok(inventory)
    }

    /// Writes the commit's files to the empty folder `tree`. `index` names a file that does not exist.
    pub async fn check_out(
        &self,
        commit: &CommitId,
        tree: &Path,
        index: &Path,
    ) -> Result<(), Error> {
        let git = self.git(["read-tree", "--reset", "-u", commit.as_str()]);
        git.env("GIT_WORK_TREE", tree)
            .env("GIT_INDEX_FILE", index)
            .run(WORK_WITHIN)
            .await
            .map(drop)
    }
}
