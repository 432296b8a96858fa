//! The real client.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use adm_controllers::instance::Instance;
use adm_controllers::names::{InstanceKey, MasterId, PartitionId};
use adm_controllers::observed::{MASTER_GROUP, MastersView, RaftProgress, Standing};
use adm_controllers::role::Role;
use async_trait::async_trait;
use bytes::Bytes;
use hyper::Response;
use serde::de::DeserializeOwned;

use super::replies::{self, Diagnosis, Partition, Raft};
use super::{CubeFs, Error, Replica};
use crate::hosts::Fleet;
use crate::http;

const DEADLINE: Duration = Duration::from_secs(4);
/// "data node not exists" and "meta node not exists".
const UNKNOWN_NODE: [i64; 2] = [12, 13];

pub struct Client(pub Arc<Fleet>);

impl Client {
    async fn fetch(&self, server: &Instance, path: &str) -> Result<Response<Bytes>, Error> {
        let machine = self.0.machine(&server.host.access);
        let reply = tokio::time::timeout(DEADLINE, machine.get(server.probe_address(), path))
            .await
            .map_err(|_| Error::TimedOut)?;
        reply.map_err(|cause| Error::Unreachable(http::root_cause(&*cause)))
    }

    async fn get<T: DeserializeOwned>(&self, server: &Instance, path: &str) -> Result<T, Error> {
        let reply = self.fetch(server, path).await?;
        replies::unwrap(reply.status().as_u16(), reply.body())
    }

    /// Anything can listen on the port: CubeFS only logs that it could not.
    async fn expect_gateway(&self, server: &Instance) -> Result<(), Error> {
        let reply = self.fetch(server, "/").await?;
        let is_s3 = reply.headers().contains_key("x-amz-request-id")
            || String::from_utf8_lossy(reply.body()).contains("<Error>");
        if is_s3 && !reply.status().is_server_error() {
            return Ok(());
        }
        Err(Error::Impostor(format!("its answer, HTTP {}, is not that of a working S3 gateway", reply.status())))
    }
}

#[async_trait]
impl CubeFs for Client {
    async fn cluster(&self, master: &Instance, diagnose: bool) -> Result<MastersView, Error> {
        let mut view = self.get::<replies::Cluster>(master, "/admin/getCluster").await?.view(master.key);
        if diagnose {
            let data = self.get::<Diagnosis>(master, "/dataPartition/diagnose?ignoreDiscard=true");
            let (data, meta) = tokio::try_join!(data, self.get::<Diagnosis>(master, "/metaPartition/diagnose"))?;
            view.unwell = Some([(Role::DataNode, data.unwell()), (Role::MetaNode, meta.unwell())].into());
        }
        Ok(view)
    }

    async fn loaded(&self, server: &Instance) -> Result<BTreeMap<PartitionId, usize>, Error> {
        match server.role() {
            Role::Master => match self.get::<replies::GetIp>(server, "/admin/getIp").await?.cluster {
                cluster if cluster == server.cluster => Ok([(MASTER_GROUP, 1)].into()),
                other => Err(Error::Impostor(format!("a master of cluster {other} answers there"))),
            },
            Role::MetaNode => {
                let by_id: Option<BTreeMap<String, Partition>> = self.get(server, "/getPartitions").await?;
                Ok(replies::replica_counts(by_id.unwrap_or_default().into_values()))
            }
            Role::DataNode => Ok(replies::replica_counts(
                self.get::<replies::DataPartitions>(server, "/partitions").await?.partitions,
            )),
            Role::ObjectNode => self.expect_gateway(server).await.map(|()| BTreeMap::new()),
        }
    }

    async fn node(&self, master: &Instance, node: InstanceKey) -> Result<Option<Standing>, Error> {
        let kind = if node.role == Role::MetaNode { "metaNode" } else { "dataNode" };
        match self.get::<replies::Node>(master, &format!("/{kind}/get?addr={}", node.address())).await {
            Err(Error::Refused { code, .. }) if UNKNOWN_NODE.contains(&code) => Ok(None),
            reply => Ok(Some(reply?.into())),
        }
    }

    async fn member(&self, master: &Instance, id: MasterId) -> Result<Option<(Standing, Option<RaftProgress>)>, Error> {
        Ok(self.get::<Raft>(master, "/get/raftStatus").await?.member(id))
    }

    async fn replica(&self, node: &Instance, partition: PartitionId) -> Result<Option<Replica>, Error> {
        let route = if node.role() == Role::MetaNode { "/getRaftStatus?id" } else { "/raftStatus?raftID" };
        Ok(self.get::<Raft>(node, &format!("{route}={partition}")).await?.replica())
    }
}
