//! The flags that say which operator a command is for, and who asks.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use hyper::Uri;

use crate::api::{Client, Remote};
use crate::files;
use crate::store::StateDirectory;

#[derive(Args)]
#[command(next_help_heading = "Which operator")]
pub struct Reach {
    /// The operator's state directory [default: adm under $XDG_STATE_HOME, or ~/.local/state/adm]
    #[arg(long, env = "ADM_STATE", global = true, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Ask the operator at this URL instead
    #[arg(long, env = "ADM_SERVER", global = true, value_name = "URL")]
    server: Option<Uri>,
    /// The token for the server [default: $ADM_TOKEN]
    #[arg(
        long,
        env = "ADM_TOKEN_FILE",
        global = true,
        value_name = "FILE",
        hide_short_help = true
    )]
    token_file: Option<PathBuf>,
    /// Trust this certificate authority for the server, and not the system's
    #[arg(
        long,
        env = "ADM_CA_FILE",
        global = true,
        value_name = "FILE",
        hide_short_help = true
    )]
    ca_file: Option<PathBuf>,
    /// Act for this user, as a proxy user may
    #[arg(
        long = "as",
        global = true,
        value_name = "USER",
        hide_short_help = true
    )]
    proxied: Option<String>,
}

impl Reach {
    fn directory(&self) -> Result<StateDirectory> {
        let xdg = || {
            std::env::var_os("XDG_STATE_HOME")
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let default = || {
            Some(
                xdg()
                    .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?
                    .join("adm"),
            )
        };
        let path = self.state.clone().or_else(default);
        let path =
            path.context("there is no home directory to keep the state in; pass `--state`")?;
        Ok(StateDirectory::new(std::path::absolute(path)?))
    }

    fn require_local(&self) -> Result<()> {
        ensure!(
            self.server.is_none(),
            "this command works only on the operator's machine; drop `--server` or ADM_SERVER"
        );
        Ok(())
    }

    /// For a command that works on the state itself.
    pub fn state(&self) -> Result<StateDirectory> {
        self.require_local()?;
        ensure!(
            self.proxied.is_none(),
            "this command asks no operator, so `--as` means nothing to it"
        );
        self.directory()
    }

    pub fn local_client(&self) -> Result<Client> {
        self.require_local().and_then(|()| self.client())
    }

    pub fn client(&self) -> Result<Client> {
        let remote = |url: &Uri| {
            self.token().map(|token| Remote {
                url: url.clone(),
                token,
                authority: self.ca_file.clone(),
            })
        };
        let user = self.proxied.as_deref().map(Into::into);
        Client::with(
            &self.directory()?,
            self.server.as_ref().map(remote).transpose()?,
            user.as_ref(),
        )
    }

    fn token(&self) -> Result<String> {
        match &self.token_file {
            Some(path) => files::read_small(path)
                .map_err(|cause| anyhow!("cannot read {}: {cause}", path.display())),
            None => std::env::var("ADM_TOKEN")
                .ok()
                .context("a server needs a token; set ADM_TOKEN, or give `--token-file`"),
        }
    }
}
