//! `--store`, and `adm admin store copy`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use super::output::{count, say};
use crate::access::audit::{AuditLog, Entry};
use crate::store::{self, Location, StateDirectory};

/// Locations are taken as text, since clap would echo a refused one with any password in it.
#[derive(Args)]
pub struct Choice {
    /// Where the state is kept: sqlite, or etcd://HOST:PORT,… to share it with standbys [default: as last time]
    #[arg(long, value_name = "LOCATION")]
    store: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Move the state to another store, while no operator runs
    Copy {
        /// [default: the store in use]
        #[arg(long, value_name = "LOCATION")]
        from: Option<String>,
        /// sqlite, or etcd://HOST:PORT,…
        #[arg(long, value_name = "LOCATION")]
        to: String,
    },
}

fn parse(flag: &str, text: &str) -> Result<Location> {
    text.parse()
        .with_context(|| format!("`--{flag}` names no store"))
}

impl Choice {
    pub fn location(&self) -> Result<Option<Location>> {
        self.store
            .as_deref()
            .map(|text| parse("store", text))
            .transpose()
    }
}

pub async fn run(state: &StateDirectory, Command::Copy { from, to }: Command) -> Result<()> {
    let from = from.map_or_else(|| Ok(state.location()?), |text| parse("from", &text))?;
    let to = parse("to", &to)?;
    let copied = store::copy(state, &from, &to)
        .await
        .map_err(anyhow::Error::from);
    let copied = copied.map(|records| {
        format!(
            "Copied {} to {to}, which this state directory now uses.",
            count(records, "record")
        )
    });
    AuditLog::of(state)
        .record(Entry {
            target: from.to_string(),
            ..Entry::of_command("store-copy", copied.as_deref())
        })
        .await;
    say(copied?)
}
