//! Carries out one order on one container. It makes no choices.

use std::net::SocketAddrV4;
use std::time::Duration;

use adm_controllers::call::Call;
use adm_controllers::instance::Instance;
use adm_controllers::names::{InstanceKey, PartitionId};
use adm_controllers::plan::{Heirs, Order, Work};
use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::Surroundings;
use crate::cubefs::{self, CubeFs};
use crate::hosts::{self, STOP_GRACE, Verb};

/// After this long, the evidence and the lease that allowed a stop must be looked at again.
const STOP_WITHIN: Duration = Duration::from_secs(10);
const HAND_OVER_WITHIN: Duration = Duration::from_secs(5);
const HANDOVERS_AT_ONCE: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Host(#[from] hosts::Error),
    #[error("the master at {0} says: {1}")]
    Master(SocketAddrV4, cubefs::Error),
}

pub async fn carry_out(outside: &Surroundings, order: &Order) -> Result<(), Failure> {
    if let Work::Call { calls, via } = &order.work {
        for call in calls {
            outside.cubefs.call(via, call).await.map_err(|cause| Failure::Master(via.key.address(), cause))?;
        }
    }
    if let Work::Stop { heirs: Some(heirs), .. } = &order.work {
        tokio::time::timeout(HAND_OVER_WITHIN, hand_over(&*outside.cubefs, &order.instance, heirs)).await.ok();
    }
    Ok(on_host(&*outside.hosts, order).await?)
}

/// It only spares clients the wait for an election, so a partition that does not follow holds nothing up.
async fn hand_over(cubefs: &dyn CubeFs, node: &Instance, heirs: &Heirs) {
    let one = async |(partition, heir): (&PartitionId, &InstanceKey)| {
        let leads =
            async || matches!(cubefs.replica(node, *partition).await, Ok(Some(own)) if own.leader == heirs.node);
        let call = Call::LeadPartition { partition: *partition, heir: *heir };
        if leads().await && cubefs.call(&heirs.via, &call).await.is_ok() {
            while leads().await {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    };
    let all: Vec<_> = heirs.of.iter().map(one).collect();
    stream::iter(all).for_each_concurrent(HANDOVERS_AT_ONCE, |handover| handover).await;
}

async fn on_host(hosts: &dyn hosts::Hosts, order: &Order) -> Result<(), hosts::Error> {
    let host = &order.instance.host.access;
    match &order.work {
        Work::Launch { clearance, image, replacing } => {
            let files = order.files(clearance);
            if let Some(old) = replacing {
                // If the files cannot be written, nothing has been stopped.
                let began = Instant::now();
                hosts.write_files(order, &files, false).await?;
                if began.elapsed() > STOP_WITHIN {
                    return Err(hosts::Error::TimedOut { doing: "preparing to stop it", deadline: STOP_WITHIN });
                }
                hosts.act(host, old, Verb::Stop(STOP_GRACE)).await?;
                hosts.act(host, old, Verb::Remove).await?;
            }
            hosts.write_files(order, &files, true).await?;
            let container = hosts.create(order, image).await?;
            if let Some(backup) = &order.seed {
                hosts.seed(order, backup, &container, image).await?;
            }
            hosts.act(host, &container, Verb::Start).await
        }
        Work::Start { clearance, container } => {
            // Someone else may be starting it just now, so what it started with is left for the guard to say.
            hosts.write_files(order, &order.files(clearance), false).await?;
            hosts.act(host, container, Verb::Start).await
        }
        Work::WriteFiles { clearance } => hosts.write_files(order, &order.files(clearance), false).await,
        Work::Restore { container, rename, unpause } => {
            let verbs = [unpause.then_some(Verb::Unpause), rename.then(|| Verb::Rename(order.instance.name.clone()))];
            for verb in verbs.into_iter().flatten().chain([Verb::RestoreRestartPolicy]) {
                hosts.act(host, container, verb).await?;
            }
            Ok(())
        }
        Work::Stop { container, .. } => hosts.act(host, container, Verb::Stop(STOP_GRACE)).await,
        Work::Halt { container } => hosts.act(host, container, Verb::Stop(Duration::from_secs(1))).await,
        Work::Retire { container } => {
            if let Some(container) = container {
                hosts.act(host, container, Verb::Remove).await?;
            }
            hosts.move_aside(order).await
        }
        Work::Remove { container } => {
            if let Some(container) = container {
                // It holds nothing any more, so it need not be waited for.
                hosts.act(host, container, Verb::Stop(Duration::from_secs(5))).await?;
                hosts.act(host, container, Verb::Remove).await?;
            }
            let places = order.instance.places.iter().map(|place| &place.path);
            hosts.mark_removed(order, &places.chain([&order.instance.home]).collect::<Vec<_>>()).await
        }
        Work::Shelve { partitions } => hosts.shelve(order, partitions).await,
        Work::Release { disk } => hosts.mark_removed(order, &[disk]).await,
        Work::Call { .. } => Ok(()),
    }
}
