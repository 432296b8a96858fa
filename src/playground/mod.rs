//! A whole cluster on the local Docker: ordinary manifests, and an ordinary operator in the background.

mod fit;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use adm_controllers::model::host::Access;
use adm_controllers::model::names::ImageRef;
use adm_controllers::state::ledger::Ledger;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use self::fit::Fit;
use crate::access::audit::AuditLog;
use crate::api::Client;
use crate::hosts::{Fleet, Machine, OneShot, Progress};
use crate::source::folder;
use crate::store::{self, Journal, StateDirectory, Term, WriterLock, random_uuid};
use crate::teardown;

const OPERATOR_STOPS_WITHIN: Duration = Duration::from_secs(150);

pub struct Playground {
    state: StateDirectory,
    marker: Marker,
}

/// Its presence is what allows a state directory to be purged.
#[derive(Serialize, Deserialize)]
struct Marker {
    folder: PathBuf,
    fit: Fit,
}

fn root(state: &StateDirectory) -> PathBuf {
    state.path().join("playground")
}

fn marker_path(state: &StateDirectory) -> PathBuf {
    root(state).join("playground.json")
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| {
        if error.kind() == ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

async fn store_new_ledger(state: &StateDirectory, term: Arc<dyn Term>) -> Result<Ledger> {
    let (mut journal, ledger) = Journal::open(term, random_uuid()).await?;
    ensure!(
        ledger.revision.is_none(),
        "{} holds the state of another cluster; pass another `--state`",
        state.path().display()
    );
    journal.save(&ledger, &[], None).await?;
    Ok(ledger)
}

impl Playground {
    pub fn find(state: &StateDirectory) -> Result<Option<Self>> {
        let path = marker_path(state);
        let read = || Ok::<_, anyhow::Error>(serde_json::from_slice(&fs::read(&path)?)?);
        let marker = path
            .exists()
            .then(read)
            .transpose()
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(marker.map(|marker| Self {
            state: state.clone(),
            marker,
        }))
    }

    /// A real cluster must not end up in a state directory that `down --purge` erases.
    pub fn refuse_other_folder(state: &StateDirectory, folder: &Path) -> Result<()> {
        let is_other = |playground: &Self| {
            playground.folder() != folder
                && playground.folder().canonicalize().ok()
                    != Some(folder.canonicalize().unwrap_or_default())
        };
        let advice = "pass another `--state`, or run `adm playground down --purge` first";
        ensure!(
            !Self::find(state)?.as_ref().is_some_and(is_other),
            "{} holds the playground's state; {advice}",
            state.path().display()
        );
        Ok(())
    }

    pub async fn create(
        state: &StateDirectory,
        image: ImageRef,
        folder: Option<PathBuf>,
        progress: Progress,
    ) -> Result<Self> {
        let folder = folder.unwrap_or_else(|| root(state).join("manifests"));
        let is_empty = folder
            .read_dir()
            .map_or(!folder.exists(), |mut entries| entries.next().is_none());
        ensure!(
            is_empty,
            "{} is not an empty folder; the playground needs one of its own",
            folder.display()
        );
        let lock = state.lock()?;
        let term = state.open_to_write(&lock).await?;
        let ledger = store_new_ledger(state, term.clone()).await;
        term.resign().await;
        let ledger = ledger?;

        let fit = Fit::measure(image, &ledger.cluster.uuid, progress).await?;
        let playground = Self {
            state: state.clone(),
            marker: Marker { folder, fit },
        };
        playground.marker.fit.manifests(&playground.data())?;
        fs::create_dir_all(playground.data())?;
        let unfinished = marker_path(state).with_extension("new");
        fs::write(&unfinished, serde_json::to_vec_pretty(&playground.marker)?)?;
        fs::rename(unfinished, marker_path(state))?;
        Ok(playground)
    }

    pub fn folder(&self) -> &Path {
        &self.marker.folder
    }

    pub fn log(&self) -> PathBuf {
        root(&self.state).join("operator.log")
    }

    fn data(&self) -> PathBuf {
        root(&self.state).join("data")
    }

    pub fn was_made_with(&self, image: Option<&str>, folder: Option<&Path>) -> bool {
        image.is_none_or(|image| image == self.marker.fit.image.as_str())
            && folder.is_none_or(|folder| folder == self.folder())
    }

    /// Writes the manifests if there are none, and starts an operator unless one runs.
    pub async fn start_operator(&self) -> Result<()> {
        fs::create_dir_all(self.folder())
            .with_context(|| format!("cannot create {}", self.folder().display()))?;
        if folder::read(self.folder()).is_ok_and(|files| files.is_empty()) {
            for (name, text) in self.marker.fit.manifests(&self.data())? {
                fs::write(self.folder().join(name), text)?;
            }
        }
        if Client::new(&self.state).live_status().await?.is_none() {
            let log = File::options().create(true).append(true).open(self.log())?;
            let mut command = Command::new(std::env::current_exe()?);
            command
                .arg("serve")
                .arg("--state")
                .arg(self.state.path())
                .arg("-f")
                .arg(self.folder());
            // In a group of its own, it outlives this command and its terminal.
            command
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log)
                .process_group(0)
                .spawn()
                .context("cannot start the operator")?;
        }
        Ok(())
    }

    pub async fn down(self, purge: bool) -> Result<()> {
        let lock = self.stop_operator().await?;
        let term = self.state.open_to_write(&lock).await?;
        let taken_down = self.take_down(&term, purge).await;
        term.resign().await;
        taken_down
    }

    async fn take_down(&self, term: &Arc<dyn Term>, purge: bool) -> Result<()> {
        let (mut journal, mut ledger) = Journal::open(term.clone(), random_uuid()).await?;
        let machine = Fleet::new(self.folder().into()).machine(&Access::Local);
        teardown::remove_containers(&machine, &ledger.cluster.uuid, !purge).await?;
        if purge {
            return self.erase(&machine, &ledger, &**term).await;
        }
        teardown::store_status(self.folder(), &mut journal, &mut ledger).await
    }

    async fn stop_operator(&self) -> Result<WriterLock> {
        let (client, started) = (Client::new(&self.state), Instant::now());
        loop {
            client.shut_down().await?;
            match self.state.lock() {
                Err(store::Error::Held(_)) if started.elapsed() < OPERATOR_STOPS_WITHIN => {
                    sleep(Duration::from_millis(100)).await
                }
                other => return Ok(other?),
            }
        }
    }

    /// The marker goes last, so that a purge which is cut off can be repeated.
    async fn erase(&self, machine: &Machine, ledger: &Ledger, term: &dyn Term) -> Result<()> {
        let data = self.data();
        if unless_missing(fs::remove_dir_all(&data)).is_err() {
            // The servers ran as root, so only another container can remove what they wrote.
            let path = data.to_string_lossy();
            let command = ["/bin/sh", "-c", r#"rm -rf "$0"/* "$0"/.[!.]*"#, &path];
            let image = ledger
                .records
                .values()
                .next()
                .map_or(&self.marker.fit.image, |record| &record.applied.image);
            machine
                .run_once(
                    "erasing the data",
                    OneShot {
                        cluster: &ledger.cluster.uuid,
                        image,
                        command: &command,
                        binds: &[&path],
                        open_files: None,
                    },
                )
                .await?;
        }
        // Only manifests go: whatever else has been put in their folder stays.
        let manifests = folder::read(self.folder())
            .unwrap_or_default()
            .into_keys()
            .map(|name| self.folder().join(name.as_str()));
        let inside = |path: &PathBuf| path.parent() == Some(self.folder());
        for path in manifests.filter(inside) {
            unless_missing(fs::remove_file(&path))
                .with_context(|| format!("cannot remove {}", path.display()))?;
        }
        fs::remove_dir(self.folder()).ok();
        term.erase().await?;
        unless_missing(fs::remove_dir_all(AuditLog::of(&self.state).path()))?;
        self.state.remove_files()?;
        fs::remove_dir_all(root(&self.state))?;
        fs::remove_dir(self.state.path()).ok();
        Ok(())
    }
}
