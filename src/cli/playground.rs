//! `adm playground up` and `down`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use adm_controllers::model::role::Role;
use adm_controllers::safety::smoke;
use adm_controllers::spec::manifest::DEFAULT_IMAGE;
use anyhow::{Context, Result};
use clap::Subcommand;

use super::output::{note, say};
use super::progress::Progress;
use super::{Timeout, absolute, status, wait};
use crate::api::Client;
use crate::engine::Credentials;
use crate::playground::Playground;
use crate::store::StateDirectory;

#[derive(Subcommand)]
pub enum Command {
    /// Start or resume the playground, with an operator that watches its manifests
    Up {
        /// The image for a fresh playground [default: cubefs/cfs-server:v3.5.3]
        #[arg(long)]
        image: Option<String>,
        /// An empty folder for a fresh playground's manifests [default: playground/manifests in the state directory]
        #[arg(short = 'f', long, value_name = "DIR", value_parser = absolute)]
        folder: Option<PathBuf>,
        #[command(flatten)]
        timeout: Timeout,
    },
    /// Stop the operator and remove the containers; `up` resumes with the same data
    Down {
        /// Also erase the data, the manifests and the state
        #[arg(long)]
        purge: bool,
    },
}

pub async fn run(state: &StateDirectory, command: Command) -> Result<()> {
    match command {
        Command::Up {
            image,
            folder,
            timeout,
        } => up(state, image, folder, timeout).await,
        Command::Down { purge } => {
            let Some(playground) = Playground::find(state)? else {
                return say(format!(
                    "There is no playground in {}.",
                    state.path().display()
                ));
            };
            let mut progress = Progress::default();
            progress.show("stopping the operator and removing the containers".into());
            playground.down(purge).await?;
            progress.clear();
            say(if purge {
                "The playground is gone, with its data, manifests and state."
            } else {
                "The playground is down. `adm playground up` resumes it."
            })
        }
    }
}

async fn up(
    state: &StateDirectory,
    image: Option<String>,
    folder: Option<PathBuf>,
    timeout: Timeout,
) -> Result<()> {
    let playground = match Playground::find(state)? {
        Some(playground) => {
            note(format!(
                "Resuming the playground from {}.",
                playground.folder().display()
            ));
            if !playground.was_made_with(image.as_deref(), folder.as_deref()) {
                tracing::warn!(
                    "`--image` and `--folder` only shape a fresh playground; edit its manifests, or run `adm playground down --purge` first",
                );
            }
            playground
        }
        None => {
            note("Starting a fresh playground.");
            let progress = Mutex::new(Progress::default());
            let progress = Arc::new(move |text| {
                progress
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .show(text)
            });
            Playground::create(
                state,
                image.as_deref().unwrap_or(DEFAULT_IMAGE).into(),
                folder,
                progress,
            )
            .await?
        }
    };
    playground.start_operator().await?;
    let left_running = || {
        format!(
            "the playground is not ready. Its operator keeps trying, and logs to {}; `adm playground down` stops it",
            playground.log().display()
        )
    };
    let status = wait::until_ready(&Client::new(state), timeout)
        .await
        .with_context(left_running)?;
    status::show(&Client::new(state)).await?;
    let url = |role| {
        status
            .instances
            .iter()
            .find(|instance| instance.role == role)
            .map_or("none".into(), |instance| {
                format!("http://{}", instance.address)
            })
    };
    let example = example(&Client::new(state))
        .await
        .map(|command| format!("\n\nStore an object, and read it back:\n\n{command}"))
        .unwrap_or_default();
    say(format!(
        "\nS3 gateway:  {}\nMaster API:  {}\nManifests:   {}{example}\n\nEdit the manifests and the cluster follows. `adm playground down` stops it.",
        url(Role::ObjectNode),
        url(Role::Master),
        playground.folder().display()
    ))
}

/// `None` if the manifests have been edited to have no volume, or no gateway serves.
async fn example(client: &Client) -> Option<String> {
    let trial = smoke::trial_in(&client.ledger().await.ok()?, None).ok()?;
    let Credentials {
        keys,
        region,
        endpoints,
        ..
    } = client.credentials(trial.owner).await.ok()?;
    let curl = format!(
        "curl -sS --aws-sigv4 aws:amz:{region}:s3 -u {}:{} -H x-amz-content-sha256:UNSIGNED-PAYLOAD {}/{}/greeting",
        keys.access_key,
        keys.secret_key,
        endpoints.first()?,
        trial.volume
    );
    Some(format!(
        "  {curl} -X PUT -H Content-Type:text/plain -d Hello\n  {curl}"
    ))
}
