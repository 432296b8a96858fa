//! The flags that tell `adm serve` where the manifests are.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgGroup, Args, Command};

use super::absolute;
use crate::source::Source;
use crate::source::git::{GitWatch, InnerPath, Ref, Settings, Signers, Url};
use crate::source::watch::FolderWatch;
use crate::store::StateDirectory;

#[derive(Args)]
#[group(skip)]
#[command(group(ArgGroup::new("source").required(true)))]
pub struct Arguments {
    /// The folder of manifests
    #[arg(short, long, group = "source", value_name = "DIR", value_parser = absolute)]
    folder: Option<PathBuf>,
    /// The Git repository of manifests: an ssh, https or file URL, or a path
    #[arg(long, group = "source", value_name = "URL", value_parser = UrlParser)]
    git: Option<Url>,
    /// The branch, tag or commit to follow
    #[arg(
        long = "ref",
        conflicts_with = "folder",
        default_value = "HEAD",
        value_name = "REF"
    )]
    reference: Ref,
    /// The folder of manifests inside the repository
    #[arg(
        long,
        conflicts_with = "folder",
        default_value = ".",
        value_name = "DIR"
    )]
    path: InnerPath,
    /// How often to fetch
    #[arg(long, conflicts_with = "folder", default_value = "30s", value_name = "DURATION", value_parser = interval)]
    interval: Duration,
    /// Refuse a commit unless Git finds it signed by a key that it trusts
    #[arg(long, conflicts_with = "folder")]
    require_signed: bool,
    /// Trust only the SSH keys in this file; implies --require-signed
    #[arg(long, conflicts_with = "folder", value_name = "FILE", value_parser = absolute)]
    allowed_signers: Option<PathBuf>,
}

/// Unlike clap's own parsers, it does not quote what it refuses: that may hold a password.
#[derive(Clone)]
struct UrlParser;

impl TypedValueParser for UrlParser {
    type Value = Url;

    fn parse_ref(
        &self,
        command: &Command,
        _: Option<&Arg>,
        value: &OsStr,
    ) -> Result<Url, clap::Error> {
        let parsed = value
            .to_str()
            .context("it is not valid UTF-8")
            .and_then(|text| Ok(text.parse()?));
        let message = |cause| format!("invalid value for '--git <URL>': {cause}\n");
        parsed.map_err(|cause| {
            clap::Error::raw(ErrorKind::ValueValidation, message(cause)).with_cmd(command)
        })
    }
}

fn interval(text: &str) -> Result<Duration> {
    let interval = super::duration(text)?;
    ensure!(
        interval >= Duration::from_millis(100),
        "that is shorter than 100ms"
    );
    Ok(interval)
}

impl Arguments {
    /// Writes and fetches nothing yet.
    pub fn open(self, state: &StateDirectory, resync: Duration) -> Result<Source> {
        let Self {
            folder,
            git,
            reference,
            path,
            interval,
            require_signed,
            allowed_signers,
        } = self;
        let Some(url) = git else {
            return Ok(Source::Folder(Box::new(FolderWatch::new(
                folder.context("give `-f` or `--git`")?,
                resync,
            ))));
        };
        if let Some(file) = &allowed_signers {
            std::fs::read(file).with_context(|| {
                format!("cannot read the allowed signers in {}", file.display())
            })?;
        }
        let signers = allowed_signers
            .map(Signers::Listed)
            .or(require_signed.then_some(Signers::TrustedByGit));
        Ok(Source::Git(Box::new(GitWatch::new(
            Settings {
                url,
                reference,
                path,
                interval,
                signers,
            },
            state,
        ))))
    }
}
