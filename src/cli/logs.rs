//! `adm logs`.

use std::io::{self, Write};

use adm_controllers::model::instance::Instance;
use anyhow::{Result, ensure};
use clap::Args;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::output::labelled;
use super::{Explained, target};
use crate::api::Client;
use crate::hosts::{self, Fleet};

#[derive(Args)]
pub struct Arguments {
    /// HOST/NAME, HOST or KIND/NAME, as `adm status` lists them
    target: String,
    /// Show this many lines from the end
    #[arg(long, short = 'n', default_value_t = 200, value_name = "LINES")]
    tail: usize,
    /// Keep showing the output as it comes
    #[arg(long, short, conflicts_with = "file")]
    follow: bool,
    /// Show this log file of CubeFS's, not the container's output
    #[arg(long, value_name = "LEVEL", value_parser = ["critical", "error", "warn", "info", "debug"])]
    file: Option<String>,
}

pub async fn run(client: &Client, arguments: Arguments) -> Result<()> {
    let instances = target::members(client, &arguments.target).await?;
    let fleet = Fleet::new(client.state().folder().unwrap_or_default());
    let pieces = instances.iter().map(|instance| {
        stream::once(open(&fleet, instance, &arguments))
            .try_flatten()
            .map(move |piece| (instance, piece))
            .boxed()
    });
    let mut pieces = if arguments.follow {
        stream::select_all(pieces).boxed()
    } else {
        stream::iter(Vec::from_iter(pieces)).flatten().boxed()
    };
    let mut is_whole = true;
    while let Some((instance, piece)) = pieces.next().await {
        match piece {
            Ok(text) if instances.len() > 1 => {
                io::stdout().write_all(labelled(&instance.label(), &text).as_bytes())?
            }
            Ok(text) => io::stdout().write_all(text.as_bytes())?,
            Err(cause) => {
                tracing::error!("cannot read the log of {}: {cause}", instance.label());
                is_whole = false;
            }
        }
    }
    ensure!(is_whole, Explained);
    Ok(())
}

async fn open(
    fleet: &Fleet,
    instance: &Instance,
    arguments: &Arguments,
) -> Result<BoxStream<'static, Result<String, hosts::Error>>, hosts::Error> {
    let machine = fleet.machine(&instance.host.access);
    let Some(level) = &arguments.file else {
        return machine
            .output(
                instance.name.as_str(),
                Some(arguments.tail),
                arguments.follow,
            )
            .await;
    };
    let lines = machine
        .tail(&instance.log_file(level), arguments.tail)
        .await?;
    Ok(stream::iter([Ok(String::from_utf8_lossy(&lines).into())]).boxed())
}
