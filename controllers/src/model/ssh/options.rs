//! What OpenSSH's client says of one host when it is asked with `ssh -G`.

use std::collections::BTreeMap;

/// A file name that no config has. It shows where one has named no file.
const UNSET: &str = "/adm-unset";

/// Each of these lets `ssh` in, or out, in a way that adm does not have: the name, and the value that does nothing.
const UNFOLLOWED: [(&str, &str); 7] = [
    ("BindAddress", "none"),
    ("BindInterface", "none"),
    ("ControlPath", "none"),
    ("HostbasedAuthentication", "no"),
    ("NoHostAuthenticationForLocalhost", "no"),
    ("PKCS11Provider", "none"),
    ("VerifyHostKeyDNS", "false"),
];

/// One hop, as it would be given to `ssh`.
pub struct Destination<'a> {
    pub name: &'a str,
    pub user: Option<&'a str>,
    pub port: Option<u16>,
    /// For a config that names no user.
    pub default_user: &'a str,
}

impl Destination<'_> {
    /// The lines to put after a config, where they count only if it has left them open.
    pub fn defaults(&self) -> String {
        format!(
            "\nHost *\nUser \"{}\"\nIdentityFile {UNSET}\nUserKnownHostsFile {UNSET}\n",
            self.default_user
        )
    }

    /// A config may hand these words to a shell. OpenSSH has refused the same ones since 9.6.
    pub(super) fn check(&self) -> Result<(), String> {
        let is_unsafe = |word: &str, more: &str| {
            word.starts_with('-')
                || word.ends_with('\\')
                || word.contains(|c: char| {
                    c.is_control() || "'`\";&<>|(){}".contains(c) || more.contains(c)
                })
        };
        match [self.user.unwrap_or_default(), self.default_user]
            .into_iter()
            .find(|user| is_unsafe(user, ""))
        {
            Some(user) => Err(format!("`{user}` is not a user's name")),
            None if is_unsafe(self.name, "$\\ ") => {
                Err(format!("`{}` is not a host's name", self.name))
            }
            None => Ok(()),
        }
    }
}

/// Empty where there is no config to ask about.
#[derive(Debug, Default)]
pub struct Options {
    values: BTreeMap<String, Vec<String>>,
    /// The blocks that had a say, for messages.
    pub blocks: Vec<String>,
}

impl Options {
    pub fn parse(output: &str) -> Self {
        let mut options = Self::default();
        for (name, value) in output.lines().filter_map(|line| line.split_once(' ')) {
            options
                .values
                .entry(name.to_ascii_lowercase())
                .or_default()
                .push(value.into());
        }
        options
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        let values = self
            .values
            .get(&name.to_ascii_lowercase())
            .into_iter()
            .flatten();
        values.map(String::as_str).filter(|value| *value != UNSET)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// `none` counts as unset.
    pub(super) fn given(&self, name: &str) -> Option<&str> {
        self.get(name)
            .filter(|value| !value.eq_ignore_ascii_case("none"))
    }

    pub(super) fn is(&self, name: &str, values: &[&str]) -> bool {
        self.get(name).is_some_and(|value| values.contains(&value))
    }

    pub(super) fn list(&self, name: &str) -> Option<Vec<String>> {
        Some(self.get(name)?.split(',').map(Into::into).collect())
    }

    /// `ssh -G` joins files with spaces and quotes none, so a word that begins no path continues the one before.
    pub(super) fn files(&self, name: &str) -> Vec<String> {
        let mut files: Vec<String> = Vec::new();
        for word in self.get(name).into_iter().flat_map(|line| line.split(' ')) {
            let is_rooted = |path: &str| path.starts_with(['/', '~']);
            match files
                .last_mut()
                .filter(|last| is_rooted(last) && !is_rooted(word))
            {
                Some(last) => *last += &format!(" {word}"),
                None => files.push(word.into()),
            }
        }
        files
    }

    pub(super) fn unfollowed(&self) -> impl Iterator<Item = String> {
        let used = UNFOLLOWED
            .into_iter()
            .filter(|(name, idle)| self.get(name).is_some_and(|value| value != *idle));
        used.map(|(name, _)| format!("adm cannot follow `{name}`"))
    }
}
