//! `adm logs`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;
use futures_util::TryStreamExt;

use super::target;
use crate::api::Client;
use crate::hosts::Fleet;

#[derive(Args)]
pub struct Arguments {
    /// HOST/NAME, as `adm status` lists it
    instance: String,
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

pub async fn run(client: &Client, Arguments { instance, tail, follow, file }: Arguments) -> Result<()> {
    let instance = target::instance(client, &instance).await?;
    let machine = Fleet::new(client.state().folder().unwrap_or_default()).machine(&instance.host.access);
    let on_host = || format!("cannot read the log of {}", instance.label());
    if let Some(level) = file {
        let (folder, module) = instance.role().log_names();
        let lines = machine
            .tail(&instance.logs.join(&format!("{folder}/{module}_{level}.log")), tail)
            .await
            .with_context(on_host)?;
        return Ok(io::stdout().write_all(&lines)?);
    }
    let mut output = machine.output(instance.name.as_str(), Some(tail), follow).await.with_context(on_host)?;
    while let Some(piece) = output.try_next().await.with_context(on_host)? {
        io::stdout().write_all(piece.as_bytes())?;
    }
    Ok(())
}
