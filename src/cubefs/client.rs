//! The real client.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use adm_controllers::kinds::provision::Provision;
use adm_controllers::model::call::Call;
use adm_controllers::model::instance::Instance;
use adm_controllers::model::names::{HostPath, InstanceKey, MasterId, PartitionId, ResourceName};
use adm_controllers::model::role::{Probe, Role};
use adm_controllers::state::observed::catalog::{UserView, VolumeView};
use adm_controllers::state::observed::{
    ClientView, ClientViews, DrainProgress, Loaded, MASTER_GROUP, MastersView, RaftProgress,
    Standing,
};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::{Method, Response};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::sleep;

use super::replies::{self, Diagnosis, Partition, Raft};
use super::{CubeFs, Error, Extras, Keys, Replica, S3Call, calls, s3, storage, volumes};
use crate::hosts::Fleet;
use crate::http;

const DEADLINE: Duration = Duration::from_secs(4);
/// The call that drains a metanode returns only when its batch has been moved.
const DRAIN_DEADLINE: Duration = Duration::from_secs(120);
/// The masters refuse a batch with these words for up to 10 s after the last one has succeeded.
/// That is no failure: the batch moves nothing, and the planner asks again if that is still safe.
const BUSY: &str = "still on working";
/// For as long, they refuse to reopen the disk. That is always safe to ask again.
const TOO_SOON_TO_REOPEN: &str = "can't do recommission";
const REOPEN_TRIES: usize = 5;
const AFTER_BUSY: Duration = Duration::from_secs(3);
/// The answer to a question about the drain of a disk that has none.
const NO_DRAIN: i64 = 2;
/// "data node not exists" and "meta node not exists".
const UNKNOWN_NODE: [i64; 2] = [12, 13];
const UNKNOWN_VOLUME: i64 = 7;
const NO_PARTITION: i64 = 18;
const VOLUMES_AT_ONCE: usize = 8;
const UNKNOWN_USER: i64 = 46;
/// The masters answer once a new volume has its partitions.
const PROVISION_DEADLINE: Duration = Duration::from_secs(120);
const S3_DEADLINE: Duration = Duration::from_secs(20);

pub struct Client(pub Arc<Fleet>);

impl Client {
    async fn fetch(
        &self,
        server: &Instance,
        path: &str,
        deadline: Duration,
    ) -> Result<Response<Bytes>, Error> {
        self.send(server, (Method::GET, path.into(), Bytes::new()), deadline)
            .await
    }

    async fn send(
        &self,
        server: &Instance,
        (method, path, body): (Method, String, Bytes),
        deadline: Duration,
    ) -> Result<Response<Bytes>, Error> {
        let machine = self.0.machine(&server.host.access);
        // A relay starts a login shell.
        let reply = tokio::time::timeout(
            deadline + machine.lag(),
            machine.send(method, server.probe_address(), &path, body),
        )
        .await
        .map_err(|_| Error::TimedOut)?;
        reply.map_err(|cause| Error::Unreachable(http::root_cause(&*cause)))
    }

    async fn get<T: DeserializeOwned>(&self, server: &Instance, path: &str) -> Result<T, Error> {
        let reply = self.fetch(server, path, DEADLINE).await?;
        replies::unwrap(reply.status().as_u16(), reply.body())
    }

    /// A gateway refuses this request without a line in its log. A signed one, once for each run, shows that it is one.
    async fn expect_gateway(&self, server: &Instance) -> Result<(), Error> {
        match self
            .send(
                server,
                (Method::OPTIONS, "/".into(), Bytes::new()),
                DEADLINE,
            )
            .await?
            .status()
        {
            status if status.is_client_error() => Ok(()),
            status => Err(Error::Impostor(format!(
                "its answer, HTTP {status}, is not that of a working S3 gateway"
            ))),
        }
    }

    /// `None` if it has been purged since it was listed.
    async fn client_view(
        &self,
        master: &Instance,
        name: &ResourceName,
    ) -> Result<Option<ClientView>, Error> {
        let url = |route| calls::url(route, vec![("name", name.to_string())]);
        let data = match self.get(master, &url("/client/partitions")).await {
            Err(Error::Refused {
                code: UNKNOWN_VOLUME,
                ..
            }) => return Ok(None),
            Err(Error::Refused {
                code: NO_PARTITION, ..
            }) => volumes::DataView::default(),
            reply => reply?,
        };
        let meta: Option<_> = self.get(master, &url("/client/metaPartitions")).await?;
        Ok(Some(volumes::view(data, meta.unwrap_or_default())))
    }
}

#[async_trait]
impl CubeFs for Client {
    async fn cluster(&self, master: &Instance, extras: Extras) -> Result<MastersView, Error> {
        let cluster: replies::Cluster = self.get(master, "/admin/getCluster").await?;
        let capacities = async {
            if extras.capacities {
                self.get::<Option<_>>(master, "/nodeSet/list").await
            } else {
                Ok(None)
            }
        };
        let (raft, topology, capacities) = tokio::try_join!(
            self.get::<Raft>(master, "/get/raftStatus"),
            self.get::<replies::Topology>(master, "/topo/get"),
            capacities
        )?;
        let voters = raft
            .voters()
            .ok_or_else(|| Error::Unreachable("no leader".into()))?;
        let mut view = cluster.view(
            master.key,
            voters,
            topology.zones(capacities.unwrap_or_default()),
        );
        if extras.diagnoses {
            let data = self.get::<Diagnosis>(master, "/dataPartition/diagnose?ignoreDiscard=true");
            // A diagnosis that fails holds up only what needs one.
            let both = tokio::try_join!(
                data,
                self.get::<Diagnosis>(master, "/metaPartition/diagnose")
            )
            .ok();
            view.diagnoses = both.map(|(data, meta)| {
                [(Role::DataNode, data.into()), (Role::MetaNode, meta.into())].into()
            });
        }
        Ok(view)
    }

    async fn loaded(&self, server: &Instance) -> Result<BTreeMap<PartitionId, Loaded>, Error> {
        match server.role().profile().probe {
            Probe::ClusterName => match self
                .get::<replies::GetIp>(server, "/admin/getIp")
                .await?
                .cluster
            {
                cluster if cluster == server.cluster => {
                    Ok([(MASTER_GROUP, Loaded::default())].into())
                }
                other => Err(Error::Impostor(format!(
                    "a master of cluster {other} answers there"
                ))),
            },
            Probe::MetaPartitions => {
                let by_id: Option<BTreeMap<String, Partition>> =
                    self.get(server, "/getPartitions").await?;
                Ok(replies::loaded(by_id.unwrap_or_default().into_values()))
            }
            Probe::DataPartitions => Ok(replies::loaded(
                self.get::<replies::DataPartitions>(server, "/partitions")
                    .await?
                    .partitions,
            )),
            Probe::S3 => self.expect_gateway(server).await.map(|()| BTreeMap::new()),
            Probe::NoSuchPage => match self.fetch(server, "/", DEADLINE).await? {
                reply if reply.body().starts_with(b"404 page not found") => Ok(BTreeMap::new()),
                reply => Err(Error::Impostor(format!(
                    "its answer, HTTP {}, is not that of CubeFS's {}",
                    reply.status(),
                    server.role()
                ))),
            },
            Probe::Mount => Err(Error::Impostor("a client is known by its mount".into())),
        }
    }

    async fn node(&self, master: &Instance, node: InstanceKey) -> Result<Option<Standing>, Error> {
        let routes = calls::routes_of(node);
        match self
            .get::<replies::Node>(master, &format!("{routes}/get?addr={}", node.address()))
            .await
        {
            Err(Error::Refused { code, .. }) if UNKNOWN_NODE.contains(&code) => Ok(None),
            reply => Ok(Some(reply?.standing(node.role))),
        }
    }

    async fn member(
        &self,
        master: &Instance,
        id: MasterId,
    ) -> Result<Option<(Standing, Option<RaftProgress>)>, Error> {
        Ok(self
            .get::<Raft>(master, "/get/raftStatus")
            .await?
            .member(id))
    }

    async fn replica(
        &self,
        node: &Instance,
        partition: PartitionId,
    ) -> Result<Option<Replica>, Error> {
        let route = if node.role() == Role::MetaNode {
            "/getRaftStatus?id"
        } else {
            "/raftStatus?raftID"
        };
        Ok(self
            .get::<Raft>(node, &format!("{route}={partition}"))
            .await?
            .replica())
    }

    async fn drain(
        &self,
        master: &Instance,
        node: InstanceKey,
        disk: Option<&HostPath>,
    ) -> Result<DrainProgress, Error> {
        let (routes, subject) = calls::subject(node, disk);
        match self
            .get::<replies::Drain>(
                master,
                &calls::url(&format!("{routes}/queryDecommissionProgress"), subject),
            )
            .await
        {
            Err(Error::Refused { code: NO_DRAIN, .. }) if disk.is_some() => Ok(DrainProgress::Idle),
            reply => Ok(reply?.into()),
        }
    }

    async fn user(
        &self,
        master: &Instance,
        name: &ResourceName,
    ) -> Result<Option<(UserView, Keys)>, Error> {
        match self
            .get::<storage::UserInfo>(
                master,
                &calls::url("/user/info", vec![("user", name.to_string())]),
            )
            .await
        {
            Err(Error::Refused {
                code: UNKNOWN_USER, ..
            }) => Ok(None),
            reply => Ok(Some(reply?.into_parts())),
        }
    }

    async fn volume(
        &self,
        master: &Instance,
        name: &ResourceName,
    ) -> Result<Option<VolumeView>, Error> {
        match self
            .get::<storage::VolumeInfo>(
                master,
                &calls::url("/admin/getVol", vec![("name", name.to_string())]),
            )
            .await
        {
            Err(Error::Refused {
                code: UNKNOWN_VOLUME,
                ..
            }) => Ok(None),
            reply => Ok(Some(reply?.into())),
        }
    }

    async fn client_views(&self, master: &Instance) -> Result<ClientViews, Error> {
        let listed: Option<Vec<volumes::Listed>> = self.get(master, "/vol/list?keywords=").await?;
        let names = listed
            .into_iter()
            .flatten()
            .filter(|volume| !volume.is_deleted())
            .map(|volume| volume.name);
        let view = |name: ResourceName| async move {
            Ok::<_, Error>(
                self.client_view(master, &name)
                    .await?
                    .map(|view| (name, view)),
            )
        };
        let names: Vec<_> = names.collect();
        let views: Vec<_> = stream::iter(names)
            .map(view)
            .buffer_unordered(VOLUMES_AT_ONCE)
            .try_collect()
            .await?;
        Ok(views.into_iter().flatten().collect())
    }

    async fn provide(
        &self,
        master: &Instance,
        name: &ResourceName,
        provision: &Provision,
    ) -> Result<(), Error> {
        let request = match storage::request(name, provision, &self.0)? {
            (path, Some(body)) => (Method::POST, path, body.to_string().into()),
            (path, None) => (Method::GET, path, Bytes::new()),
        };
        let reply = self.send(master, request, PROVISION_DEADLINE).await?;
        replies::unwrap::<IgnoredAny>(reply.status().as_u16(), reply.body()).map(drop)
    }

    async fn s3(&self, gateway: &Instance, keys: &Keys, call: S3Call) -> Result<Bytes, Error> {
        s3::unwrap(
            self.send(gateway, s3::request(gateway, keys, call)?, S3_DEADLINE)
                .await?,
        )
    }

    async fn call(&self, master: &Instance, call: &Call) -> Result<(), Error> {
        let Some(request) = calls::request(call) else {
            return Ok(());
        };
        let deadline = if matches!(
            call,
            Call::Drain { .. } | Call::DropReplica { .. } | Call::AddReplica { .. }
        ) {
            DRAIN_DEADLINE
        } else {
            4 * DEADLINE
        };
        let send = async || {
            let reply = self.fetch(master, &request, deadline).await?;
            replies::unwrap::<IgnoredAny>(reply.status().as_u16(), reply.body())
        };
        let mut verdict = send().await;
        for _ in 0..REOPEN_TRIES {
            if matches!(&verdict, Err(Error::Refused { message, .. }) if message.contains(TOO_SOON_TO_REOPEN))
            {
                sleep(AFTER_BUSY).await;
                verdict = send().await;
            }
        }
        match verdict {
            Err(Error::Refused { message, .. }) if message.contains(BUSY) => {
                sleep(AFTER_BUSY).await
            }
            verdict => drop(verdict?),
        }
        if let Call::SetMediaType(_) = call {
            let settings: replies::UpgradeSettings = self
                .get(master, "/admin/getUpgradeCompatibleSettings")
                .await?;
            if !settings.has_media_types {
                return Err(Error::Impostor("the media type has not taken".into()));
            }
        }
        Ok(())
    }
}
