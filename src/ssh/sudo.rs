//! Whether commands on a host go through `sudo`.

use super::command::last_line;
use super::{Connection, Error};

const IS_ROOT: &str = "adm:root";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Privilege {
    Root,
    Sudo,
    /// Holds why sudo is not used.
    User(String),
}

impl Privilege {
    /// `wanted` is the manifest's `ssh.sudo`. Without one, sudo is used if it works.
    pub async fn find(connection: &Connection, wanted: Option<bool>) -> Result<Self, Error> {
        if wanted == Some(false) {
            return Ok(Self::User("`ssh.sudo` is false".into()));
        }
        let probe =
            format!(r#"if [ "$(id -u)" = 0 ]; then echo {IS_ROOT}; else sudo -n sh -c :; fi"#);
        let output = connection.run(&probe, b"").await?;
        if output.status == 0 {
            return Ok(if last_line(&output.stdout).ends_with(IS_ROOT) {
                Self::Root
            } else {
                Self::Sudo
            });
        }
        let settings = connection.settings();
        let cause = last_line(&output.stderr);
        match wanted {
            Some(_) => Err(Error::SudoRefused {
                host: settings.host(),
                user: settings.user.clone(),
                cause,
            }),
            None => Ok(Self::User(format!("`sudo -n` failed: {cause}"))),
        }
    }

    pub fn command<'a>(&self, words: &[&'a str]) -> Vec<&'a str> {
        let prefix: &[&str] = if *self == Self::Sudo {
            &["sudo", "-n"]
        } else {
            &[]
        };
        [prefix, words].concat()
    }

    /// Ends a sentence about a command.
    pub fn describe(&self, user: &str) -> String {
        match self {
            Self::Root => format!("as {user}"),
            Self::Sudo => format!("as {user} with `sudo -n`"),
            Self::User(reason) => format!("as {user} without sudo ({reason})"),
        }
    }
}
