//! Takes a copy of a master's store off its host, and puts one back. Docker does both, so neither needs root.

use std::io;
use std::path::Path;
use std::time::Duration;

use adm_controllers::model::instance::Instance;
use adm_controllers::model::names::{ClusterUuid, ContainerId, ImageRef};
use adm_controllers::plan::Order;
use adm_controllers::state::backup::Backup;
use adm_controllers::workflows::rescue::backup;
use bollard::query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions};
use futures_util::TryStreamExt;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{Error, Machine, OneShot, within};
use crate::backups::{self, STAGE};

const TRANSFER_DEADLINE: Duration = Duration::from_secs(3600);

impl Machine {
    /// The script's arguments are the stage, the store and the raft log.
    async fn run_on_stores(
        &self,
        doing: &'static str,
        script: &str,
        master: &Instance,
        cluster: &ClusterUuid,
        image: &ImageRef,
    ) -> Result<(), Error> {
        let stage = master.home.join(STAGE);
        let places = master.places.iter().map(|place| place.path.as_str());
        let command: Vec<_> = ["/bin/sh", "-c", script, "adm", stage.as_str()]
            .into_iter()
            .chain(places)
            .collect();
        let binds: Vec<_> = master.mounts.iter().map(|path| path.as_str()).collect();
        self.run_once(
            doing,
            OneShot {
                cluster,
                image,
                command: &command,
                binds: &binds,
                open_files: None,
            },
        )
        .await
        .map(drop)
    }

    pub(super) async fn back_up(
        &self,
        order: &backup::Order,
        directory: &Path,
    ) -> Result<Backup, Error> {
        let run = |doing, script| {
            self.run_on_stores(
                doing,
                script,
                &order.master,
                &order.backup.cluster,
                &order.image,
            )
        };
        let stored = within(TRANSFER_DEADLINE, "fetching the copy", async {
            run("copying the store", include_str!("scripts/copy-store.sh")).await?;
            let options = DownloadFromContainerOptions {
                path: order.master.home.join(STAGE).to_string(),
            };
            let tar = self
                .docker()
                .await?
                .download_from_container(order.container.as_str(), Some(options));
            Ok(backups::store(
                StreamReader::new(Box::pin(tar.map_err(io::Error::other))),
                order,
                directory,
            )
            .await?)
        });
        let stored = stored.await;
        let tidied = run("removing the copy", r#"rm -rf "$1""#).await;
        stored.and_then(|backup| tidied.map(|()| backup))
    }

    pub(super) async fn seed(
        &self,
        order: &Order,
        backup: &Backup,
        container: &ContainerId,
        image: &ImageRef,
    ) -> Result<(), Error> {
        let run = |doing, script| {
            self.run_on_stores(doing, script, &order.instance, &order.cluster, image)
        };
        within(TRANSFER_DEADLINE, "restoring its store", async {
            let archive = ReaderStream::new(backups::open_checked(backup).await?);
            run("making room for the backup", r#"rm -rf "$1""#).await?;
            let options = UploadToContainerOptions {
                path: order.instance.home.to_string(),
                ..Default::default()
            };
            self.docker()
                .await?
                .upload_to_container(
                    container.as_str(),
                    Some(options),
                    bollard::body_try_stream(archive),
                )
                .await?;
            run("restoring its store", include_str!("scripts/seed-store.sh")).await
        })
        .await
    }
}
