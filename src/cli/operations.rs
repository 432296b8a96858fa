//! `adm op`.

use adm_controllers::state::operation::{Operation, OperationStep};
use adm_controllers::state::queues::Priority;
use adm_controllers::workflows::request::{Refusal, Request};
use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::output::{count, roughly, table};
use super::{Output, queues, requests};
use crate::api::{Client, Listing};
use crate::clock::{Clock, SystemClock, rfc3339};

#[derive(Subcommand)]
pub enum Command {
    /// List rollouts, restarts, drains and maintenance
    List(Output),
    /// Show an operation's steps and history
    Show {
        id: u64,
        #[command(flatten)]
        output: Output,
    },
    /// Begin no further step; those under way are seen through
    Pause { id: u64 },
    /// Go on with an operation that was paused or killed, or has failed
    Resume { id: u64 },
    /// End an operation and free its slots; lent hosts are started again first, unless it is killed twice
    Kill { id: u64 },
    /// Change an operation's rank in its queue
    Priority {
        id: u64,
        #[arg(value_parser = queues::priority())]
        priority: Priority,
    },
}

pub async fn run(client: &Client, command: Command) -> Result<()> {
    let all = async || client.list::<Operation>(Listing::Operations).await;
    match command {
        Command::List(output) => {
            let operations = all().await?;
            output.print(&json!({ "operations": operations }), || {
                list(&operations, output)
            })
        }
        Command::Show { id, output } => {
            let operation = all()
                .await?
                .into_iter()
                .find(|one| one.id == id)
                .ok_or(Refusal::NoOperation(id))?;
            output.print(&operation, || details(&operation))
        }
        Command::Pause { id } => requests::make(client, Request::Pause(id)).await,
        Command::Resume { id } => requests::make(client, Request::Resume(id)).await,
        Command::Priority { id, priority } => {
            requests::make(
                client,
                Request::Prioritize {
                    operation: id,
                    priority,
                },
            )
            .await
        }
        Command::Kill { id } => requests::make(client, Request::Kill(id)).await,
    }
}

pub fn list(operations: &[Operation], output: Output) -> String {
    let row = |one: &Operation| {
        [
            one.id.to_string(),
            format!("{:?}", one.kind),
            format!("{:?}", one.state),
            format!("{}/{}", one.done(), one.total()),
            roughly(SystemClock.now().gap(one.started)),
            one.owner.clone(),
            one.queue.to_string(),
            one.revision.to_string(),
            one.priority.to_string(),
            one.finished.map(rfc3339).unwrap_or_default(),
        ]
    };
    let header = [
        "OPERATION",
        "KIND",
        "STATE",
        "STEPS",
        "AGE",
        "OWNER",
        "QUEUE",
        "REVISION",
        "PRIORITY",
        "FINISHED",
    ];
    table(header, output.columns(8), operations.iter().map(row))
}

pub fn headline(operation: &Operation) -> String {
    let of_program = operation.program.as_ref().map(|program| {
        let loans: String = program
            .loans
            .values()
            .map(|loan| format!("; {} is {:?}", loan.host, loan.state))
            .collect();
        format!(
            "`{}` of {} wants {}{loans}",
            program.name,
            operation.owner,
            count(program.asks.len(), "more host")
        )
    });
    format!(
        "Operation {} ({:?}) is {:?}: {}",
        operation.id,
        operation.kind,
        operation.state,
        of_program.unwrap_or(operation.tally())
    )
}

fn details(operation: &Operation) -> String {
    let row = |step: &OperationStep| {
        let took = step
            .started
            .map(|started| roughly(step.finished.unwrap_or(SystemClock.now()).gap(started)));
        let state = format!("{:?}", step.state);
        [
            step.action.to_string(),
            step.instance.clone(),
            state,
            took.unwrap_or_default(),
            step.cause.clone(),
        ]
    };
    let steps = table(
        ["ACTION", "INSTANCE", "STATE", "TIME", "CAUSE"],
        usize::MAX,
        operation.steps.iter().map(row),
    );
    let history = operation
        .history
        .iter()
        .map(|one| format!("  {} {:?}: {}\n", rfc3339(one.at), one.state, one.message));
    format!(
        "{}\n\n{steps}\n\nHistory:\n{}",
        headline(operation),
        history.collect::<String>()
    )
}
