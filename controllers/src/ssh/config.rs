//! The lines of an ssh_config(5) file that adm acts on.
//!
//! The `ssh2-config` crate does not fit: it gives a `Match` block's settings to the `Host` above it,
//! fails on valid values of options that adm ignores, and keeps no line numbers.

use std::path::{Path, PathBuf};

/// As in OpenSSH.
const INCLUDE_DEPTH: usize = 16;

/// Gives the path and text of each file that an `Include` pattern names, in order.
pub type Includes<'a> = &'a dyn Fn(&str) -> Result<Vec<(PathBuf, String)>, String>;

#[derive(Debug, Default)]
pub struct Config(pub(super) Vec<Line>);

#[derive(Debug)]
pub(super) struct Line {
    /// `file:line`
    pub at: String,
    pub says: Directive,
}

#[derive(Debug)]
pub(super) enum Directive {
    Host(Vec<String>),
    Match(Vec<String>),
    Include(Vec<Config>),
    Set(Setting),
}

#[derive(Debug)]
pub(super) enum Setting {
    HostName(String),
    User(String),
    Port(u16),
    IdentityFile(String),
    IdentitiesOnly(bool),
    KnownHostsFiles(Vec<String>),
    AcceptNewHostKeys(bool),
    Proxy(Proxy),
}

/// `ProxyJump` and `ProxyCommand` compete: the first one counts.
#[derive(Debug)]
pub(super) enum Proxy {
    Direct,
    Jump(String),
    Command,
}

impl Config {
    /// A failure starts with the file and line.
    pub fn parse(file: &Path, text: &str, includes: Includes) -> Result<Self, String> {
        Self::parse_at_depth(file, text, includes, 0)
    }

    fn parse_at_depth(file: &Path, text: &str, includes: Includes, depth: usize) -> Result<Self, String> {
        let mut lines = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            let at = format!("{}:{number}", file.display());
            let located = |cause| format!("{at}: {cause}");
            let is_separator = |c: char| c.is_whitespace() || c == '=';
            let (keyword, rest) = line.split_once(is_separator).unwrap_or((line, ""));
            let rest = rest.trim_start_matches(is_separator);
            if keyword.eq_ignore_ascii_case("include") {
                if depth == INCLUDE_DEPTH {
                    return Err(located("Include goes round in a circle".into()));
                }
                let mut configs = Vec::new();
                for pattern in words(keyword, rest).map_err(located)? {
                    for (file, text) in includes(&pattern).map_err(located)? {
                        configs.push(Self::parse_at_depth(&file, &text, includes, depth + 1)?);
                    }
                }
                lines.push(Line { at, says: Directive::Include(configs) });
            } else if let Some(says) = directive(keyword, rest).map_err(located)? {
                lines.push(Line { at, says });
            }
        }
        Ok(Self(lines))
    }
}

/// Never empty.
fn words(keyword: &str, rest: &str) -> Result<Vec<String>, String> {
    let words = shell_words::split(rest).map_err(|_| format!("{keyword} has an unclosed quote"))?;
    if words.is_empty() { Err(format!("{keyword} has no value")) } else { Ok(words) }
}

/// `None` for comments and the options that adm ignores.
fn directive(keyword: &str, rest: &str) -> Result<Option<Directive>, String> {
    let word = || words(keyword, rest).map(|words| words.into_iter().next().unwrap_or_default());
    let is_one_of = |values: &[&str]| word().map(|word| values.contains(&word.to_ascii_lowercase().as_str()));
    let setting = match keyword.to_ascii_lowercase().as_str() {
        "host" => return Ok(Some(Directive::Host(words(keyword, rest)?))),
        "match" => return Ok(Some(Directive::Match(words(keyword, rest)?))),
        "hostname" => Setting::HostName(word()?),
        "user" => Setting::User(word()?),
        "port" => {
            let port = word()?.parse().ok().filter(|port| *port != 0);
            Setting::Port(port.ok_or_else(|| format!("`{rest}` is not a port"))?)
        }
        "identityfile" => Setting::IdentityFile(word()?),
        "identitiesonly" => Setting::IdentitiesOnly(is_one_of(&["yes", "true"])?),
        "userknownhostsfile" => Setting::KnownHostsFiles(words(keyword, rest)?),
        "stricthostkeychecking" => Setting::AcceptNewHostKeys(is_one_of(&["accept-new", "no", "off", "false"])?),
        "proxyjump" => Setting::Proxy(Proxy::Jump(word()?)),
        "proxycommand" if rest.eq_ignore_ascii_case("none") => Setting::Proxy(Proxy::Direct),
        "proxycommand" => Setting::Proxy(Proxy::Command),
        _ => return Ok(None),
    };
    Ok(Some(Directive::Set(setting)))
}
