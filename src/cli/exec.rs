//! `adm exec`.

use std::io::{self, Read, Write};

use adm_controllers::model::instance::Instance;
use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::TryStreamExt;
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use super::output::labelled;
use super::{Exited, target};
use crate::access::audit::{AuditLog, Entry};
use crate::api::Client;
use crate::hosts::{Execution, Fleet, Printed};

#[derive(Args)]
pub struct Arguments {
    /// HOST/NAME, HOST or KIND/NAME, as `adm status` lists them
    target: String,
    /// Pass standard input on; for one instance
    #[arg(long, short)]
    interactive: bool,
    /// Give the command a terminal; for one instance
    #[arg(long, short, requires = "interactive")]
    tty: bool,
    /// Runs as root in each container in turn, with no shell around it
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

/// Puts the terminal back as it was when dropped.
struct RawTerminal(Termios);

impl RawTerminal {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0).ok();
    }
}

/// Exits with the code of the first command that fails.
pub async fn run(client: &Client, arguments: Arguments) -> Result<()> {
    let instances = target::members(client, &arguments.target).await?;
    let fleet = Fleet::new(client.state().folder().unwrap_or_default());
    let is_group = instances.len() > 1;
    ensure!(
        !(is_group && arguments.interactive),
        "`{}` has several instances, and input can go to only one",
        arguments.target
    );
    let mut first_failure = None;
    for instance in &instances {
        let ran = run_in(&fleet, instance, &arguments, is_group).await;
        // Its arguments may be secrets.
        let outcome = ran
            .as_ref()
            .map(|code| format!("{} exited with {code}", arguments.command[0]));
        let entry = Entry::of_command("exec", outcome.as_deref().map_err(|error| *error));
        AuditLog::of(client.state())
            .record(Entry {
                target: instance.label(),
                ..entry
            })
            .await;
        ran.as_ref()
            .err()
            .into_iter()
            .for_each(|error| tracing::error!("{}: {error:#}", instance.label()));
        first_failure = first_failure.or(Some(ran.unwrap_or(1)).filter(|code| *code != 0));
    }
    first_failure.map_or(Ok(()), |code| Err(Exited(code).into()))
}

async fn run_in(
    fleet: &Fleet,
    instance: &Instance,
    arguments: &Arguments,
    is_group: bool,
) -> Result<u8> {
    let size = arguments
        .tty
        .then(|| termios::tcgetwinsize(io::stdin()))
        .transpose()
        .context("standard input is no terminal")?;
    let machine = fleet.machine(&instance.host.access);
    let size = size.map(|size| [size.ws_row, size.ws_col]);
    let Execution {
        id,
        input,
        mut output,
    } = machine
        .exec(
            instance.name.as_str(),
            &arguments.command,
            arguments.interactive,
            size,
        )
        .await?;
    let _terminal = arguments.tty.then(RawTerminal::enter).transpose()?;
    let _feeding = arguments
        .interactive
        .then(|| AbortOnDropHandle::new(tokio::spawn(feed(input))));
    while let Some(Printed { bytes, is_error }) = output.try_next().await? {
        let bytes = if is_group {
            labelled(&instance.label(), &String::from_utf8_lossy(&bytes)).into()
        } else {
            bytes
        };
        let mut sink: Box<dyn Write + Send> = if is_error {
            Box::new(io::stderr())
        } else {
            Box::new(io::stdout())
        };
        sink.write_all(&bytes).and_then(|()| sink.flush())?;
    }
    Ok(machine.exit_code(&id).await?)
}

/// It reads in a thread of its own, since tokio would wait at its exit for one more line.
async fn feed(mut input: impl AsyncWrite + Unpin) -> io::Result<()> {
    let (sender, mut chunks) = tokio::sync::mpsc::channel(4);
    std::thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
            && sender.blocking_send(buffer[..length].to_vec()).is_ok()
        {}
    });
    while let Some(chunk) = chunks.recv().await {
        input.write_all(&chunk).await?;
        input.flush().await?;
    }
    input.shutdown().await
}
