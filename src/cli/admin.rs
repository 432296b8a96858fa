//! `adm admin`: one call to the admin endpoint each.

use std::time::Duration;

use adm_controllers::model::names::UserName;
use adm_controllers::spec::manifest::Files;
use adm_controllers::tools::access::Section;
use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::Value as Json;

use super::output::{note, table};
use super::{Output, Reach, diagnostics, duration, store, wait};
use crate::access::tokens::{Token, TokenId};
use crate::api::bodies::{Done, Grace, NewToken, Revocation, Rights, TokenRequest, User};
use crate::api::{AdminRoute, Client, NO_BODY};
use crate::clock::rfc3339;
use crate::engine::Synced;
use crate::operator_state::{Duty, HaState};

#[derive(Args)]
#[command(mut_arg("format", |format| format.global(true)))]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    /// Read the folder, or fetch from Git, now
    Sync,
    /// Load the policy's lists of included and excluded hosts
    RefreshNodes {
        /// How long an excluded host's drains take their turns like any other [default: 1h]
        #[arg(long, visible_alias = "graceful", value_name = "DURATION", num_args = 0..=1, default_missing_value = "1h", value_parser = duration)]
        timeout: Option<Duration>,
        /// Drain excluded hosts before all else, with no wait for a slot; approval and data safety still apply
        #[arg(long, visible_alias = "forceful", conflicts_with = "timeout")]
        force: bool,
    },
    /// Load the policy's `scheduling`, as saving the file does too
    RefreshQueues,
    /// Load the policy's `admins`
    RefreshAdminAcl,
    /// Load the policy's `services`
    RefreshServiceAcl,
    /// Load the policy's `groups`, and look up the system's afresh
    RefreshGroups,
    /// Load the policy's `proxyUsers`
    RefreshProxyUsers,
    /// Show a user's groups, and the services that they may use
    GetGroups {
        /// [default: you]
        user: Option<String>,
    },
    /// Show whether this operator leads, and who does
    HaState,
    /// Have this operator take over from the leader
    TransitionToActive,
    /// Have this operator step down, and let another lead
    TransitionToStandby,
    /// Make, list or revoke tokens for the API on TCP
    #[command(subcommand)]
    Token(TokenCommand),
    /// Move the state between SQLite and etcd
    #[command(subcommand)]
    Store(store::Command),
}

#[derive(Subcommand)]
enum TokenCommand {
    /// Print a new token, which is never shown again
    Create {
        /// Whose rights it carries; the user need not exist on this machine
        user: String,
        /// How long it lasts [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        ttl: Option<Duration>,
    },
    /// List the tokens, without their secrets
    List,
    /// End a token at once
    Revoke { id: TokenId },
}

pub async fn run(reach: &Reach, Arguments { command, output }: Arguments) -> Result<()> {
    let client = &reach.local_client()?;
    let done = |done: Done| {
        diagnostics::warn(&done.diagnostics, &Files::new());
        output.print(&done, || done.message.clone())
    };
    let refresh = async |section| done(client.admin(AdminRoute::Refresh(section), NO_BODY).await?);
    let ha = async |route| {
        let state: HaState = client.admin(route, NO_BODY).await?;
        output.print(&state, || ha_text(&state))
    };
    match command {
        Command::Sync => {
            let synced: Synced = client.admin(AdminRoute::Sync, NO_BODY).await?;
            output.print(&synced, || {
                format!("Revision {} is in force.", synced.revision)
            })?;
            wait::require_sound(&synced)
        }
        Command::RefreshNodes { timeout, force } => {
            let grace = Grace {
                timeout_seconds: force.then_some(0).or(timeout.map(|limit| limit.as_secs())),
            };
            done(client.admin(AdminRoute::RefreshNodes, Some(&grace)).await?)
        }
        Command::RefreshQueues => done(client.admin(AdminRoute::RefreshQueues, NO_BODY).await?),
        Command::RefreshAdminAcl => refresh(Section::Admins).await,
        Command::RefreshServiceAcl => refresh(Section::Services).await,
        Command::RefreshGroups => refresh(Section::Groups).await,
        Command::RefreshProxyUsers => refresh(Section::ProxyUsers).await,
        Command::GetGroups { user } => {
            let rights: Rights = client
                .admin(
                    AdminRoute::Groups,
                    Some(&User {
                        user: user.map(UserName::from),
                    }),
                )
                .await?;
            let (groups, services) = (words(&rights.caller.groups), words(&rights.services));
            output.print(&rights, || {
                format!("{}: {groups}\nservices: {services}", rights.caller.user)
            })
        }
        Command::HaState => ha(AdminRoute::HaState).await,
        Command::TransitionToActive => ha(AdminRoute::ToActive).await,
        Command::TransitionToStandby => ha(AdminRoute::ToStandby).await,
        Command::Token(command) => token(client, command, output).await,
        Command::Store(command) => store::run(&reach.state()?, command).await,
    }
}

fn words(items: impl IntoIterator<Item: ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

fn ha_text(
    HaState {
        state,
        high_availability,
        abstains,
        leader,
        fault,
        ..
    }: &HaState,
) -> String {
    let abstention = if *abstains {
        "; it is no candidate until another has led"
    } else {
        ""
    };
    match (state, leader, fault) {
        (Duty::Active, ..) if !high_availability => "active; its store allows no standby".into(),
        (Duty::Active, ..) => "active".into(),
        (Duty::Standby, Some(leader), _) => format!("standby; the leader is {leader}"),
        (Duty::Standby, None, Some(fault)) => format!("standby; {fault}{abstention}"),
        (Duty::Standby, None, None) => format!("standby; there is no leader{abstention}"),
    }
}

async fn token(client: &Client, command: TokenCommand, output: Output) -> Result<()> {
    match command {
        TokenCommand::Create { user, ttl } => {
            let request = TokenRequest {
                user: user.into(),
                ttl_seconds: ttl.map(|ttl| ttl.as_secs().try_into()).transpose()?,
            };
            let new: NewToken = client
                .admin(AdminRoute::CreateToken, Some(&request))
                .await?;
            note(format!(
                "Token {} is {}'s. It is not shown again.",
                new.about.id, new.about.user
            ));
            output.print(&new, || new.token.clone())
        }
        TokenCommand::List => {
            let all: Json = client.admin(AdminRoute::Tokens, NO_BODY).await?;
            let tokens: Vec<Token> = serde_json::from_value(all["tokens"].clone())?;
            let row = |Token {
                           id,
                           user,
                           by,
                           created,
                           expires,
                       }| {
                [
                    id.to_string(),
                    user.to_string(),
                    rfc3339(created),
                    expires.map_or("never".into(), rfc3339),
                    by.to_string(),
                ]
            };
            output.print(&all, || {
                table(
                    ["TOKEN", "USER", "CREATED", "EXPIRES", "BY"],
                    usize::MAX,
                    tokens.into_iter().map(row),
                )
            })
        }
        TokenCommand::Revoke { id } => {
            let token: Token = client
                .admin(AdminRoute::RevokeToken, Some(&Revocation { id }))
                .await?;
            output.print(&token, || {
                format!("Token {id} of {} is revoked.", token.user)
            })
        }
    }
}
