//! Carries out one order on one container. It makes no choices.

use std::time::Duration;

use adm_controllers::plan::{Order, Work};

use crate::hosts::{Error, Hosts, STOP_GRACE, Verb};

pub async fn carry_out(hosts: &dyn Hosts, order: &Order) -> Result<(), Error> {
    let host = &order.instance.host.access;
    match &order.work {
        Work::Launch { clearance, image, replacing } => {
            let files = order.files(clearance);
            if let Some(old) = replacing {
                // If the files cannot be written, nothing has been stopped.
                hosts.write_files(order, &files, false).await?;
                hosts.act(host, old, Verb::Stop(STOP_GRACE)).await?;
                hosts.act(host, old, Verb::Remove).await?;
            }
            hosts.write_files(order, &files, true).await?;
            let container = hosts.create(order, image).await?;
            hosts.act(host, &container, Verb::Start).await
        }
        Work::Start { clearance, container } => {
            hosts.write_files(order, &order.files(clearance), true).await?;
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
        Work::Halt { container } => hosts.act(host, container, Verb::Stop(Duration::from_secs(1))).await,
        Work::Retire { container } => {
            if let Some(container) = container {
                hosts.act(host, container, Verb::Remove).await?;
            }
            hosts.move_aside(order).await
        }
    }
}
