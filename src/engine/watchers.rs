//! Has each host report changes to its containers and directories, so that it need not be polled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use adm_controllers::model::host::Access;
use adm_controllers::model::names::{ClusterUuid, HostPath};
use futures_util::StreamExt;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::Message;
use crate::hosts::Hosts;

type Watcher = AbortOnDropHandle<()>;

pub(super) struct Watchers {
    hosts: Arc<dyn Hosts>,
    inbox: UnboundedSender<Message>,
    of_containers: BTreeMap<Access, Watcher>,
    of_directories: BTreeMap<Access, (BTreeSet<HostPath>, Watcher)>,
}

impl Watchers {
    pub fn new(hosts: Arc<dyn Hosts>, inbox: UnboundedSender<Message>) -> Self {
        Self {
            hosts,
            inbox,
            of_containers: BTreeMap::new(),
            of_directories: BTreeMap::new(),
        }
    }

    pub fn watch_containers(&mut self, host: &Access, cluster: &ClusterUuid) {
        if self
            .of_containers
            .get(host)
            .is_some_and(|it| !it.is_finished())
        {
            return;
        }
        let (hosts, inbox) = (self.hosts.clone(), self.inbox.clone());
        let (watched, cluster) = (host.clone(), cluster.clone());
        let watcher = tokio::spawn(async move {
            let report = || drop(inbox.send(Message::HostChanged(watched.clone())));
            let changes = hosts.container_changes(&watched, &cluster).await;
            changes.for_each(async |()| report()).await;
            // The first survey tells of the loss, and the second starts a new watcher, without spinning.
            report();
            sleep(Duration::from_secs(1)).await;
            report();
        });
        self.of_containers
            .insert(host.clone(), Watcher::new(watcher));
    }

    pub fn watch_directories(&mut self, host: &Access, directories: &BTreeSet<HostPath>) {
        if self.reports_directories(host) {
            return;
        }
        let (hosts, inbox) = (self.hosts.clone(), self.inbox.clone());
        let (watched, paths) = (host.clone(), directories.clone());
        let watcher = tokio::spawn(async move {
            let report = || drop(inbox.send(Message::HostChanged(watched.clone())));
            let changes = hosts.directory_changes(&watched, &paths).await;
            changes.for_each(async |()| report()).await;
            inbox.send(Message::Unwatched(watched)).ok();
        });
        self.of_directories
            .insert(host.clone(), (directories.clone(), Watcher::new(watcher)));
    }

    pub fn reports_directories(&self, host: &Access) -> bool {
        self.of_directories
            .get(host)
            .is_some_and(|(_, watcher)| !watcher.is_finished())
    }

    /// Ends the watchers of hosts that have no `directories`, and of directories that are no longer the host's.
    pub fn keep_only<'a>(
        &mut self,
        directories: impl Fn(&Access) -> Option<&'a BTreeSet<HostPath>>,
    ) {
        self.of_containers
            .retain(|host, _| directories(host).is_some());
        self.of_directories
            .retain(|host, (watched, _)| directories(host) == Some(watched));
    }
}
