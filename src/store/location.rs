//! Where the state is kept, as people write it.

use std::collections::BTreeSet;
use std::fmt;
use std::net::Ipv6Addr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use adm_controllers::tools::relocation::Place;
use bytesize::ByteSize;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

const DEFAULT_PREFIX: &str = "/adm";
const DEFAULT_LEASE: Duration = Duration::from_secs(10);
const DEFAULT_HISTORY: Duration = Duration::from_secs(300);
/// etcd's own default.
const DEFAULT_QUOTA: ByteSize = ByteSize::gib(2);
const ESCAPED_IN_OPTION: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'&').add(b'@');
const ESCAPED_IN_USER: &AsciiSet = &ESCAPED_IN_OPTION.add(b':').add(b'/').add(b'?');

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Location {
    /// The state directory's own file.
    #[default]
    Sqlite,
    Etcd(Box<EtcdLocation>),
}

/// It holds no secret, only the absolute paths of files that do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EtcdLocation {
    pub(super) members: Vec<Address>,
    /// With a slash at its start and none at its end.
    pub(super) prefix: String,
    pub(super) tls: bool,
    pub(super) ca: Option<PathBuf>,
    pub(super) cert: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
    pub(super) user: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    pub(super) lease: Duration,
    /// What a compaction keeps; `None` forbids compacting.
    pub(super) history: Option<Duration>,
    pub(super) quota: ByteSize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadLocation {
    #[error(
        "a store is `sqlite` or `etcd://[USER@]HOST:PORT[,HOST:PORT…][/PREFIX][?OPTION=VALUE&…]`"
    )]
    Scheme,
    #[error(
        "a password here could be seen by other users; use the option `password-file`, or ADM_ETCD_PASSWORD (write any other `@` as `%40`)"
    )]
    Password,
    #[error("the user before `@` is empty, or not UTF-8")]
    User,
    #[error("the member `{0}` is not HOST:PORT, such as `10.0.0.1:2379` or `[::1]:2379`")]
    Member(String),
    #[error(
        "the prefix `{0}` may hold only letters, digits, `-`, `_` and `.`, between single slashes"
    )]
    Prefix(String),
    #[error(
        "there is no option `{0}`; there are ca, cert, key, password-file, lease, history and quota"
    )]
    Unknown(String),
    #[error("the option `{0}` is given twice")]
    Twice(String),
    #[error("the option `{option}` must be {expected}")]
    Value {
        option: String,
        expected: &'static str,
    },
    #[error("{given} needs {missing}")]
    Needs {
        given: &'static str,
        missing: &'static str,
    },
}

impl FromStr for Location {
    type Err = BadLocation;

    fn from_str(text: &str) -> Result<Self, BadLocation> {
        match text.split_once("://") {
            None if text == "sqlite" => Ok(Self::Sqlite),
            Some((scheme @ ("etcd" | "etcds"), rest)) => Ok(Self::Etcd(
                EtcdLocation::parse(rest, scheme == "etcds")?.into(),
            )),
            _ => Err(BadLocation::Scheme),
        }
    }
}

fn unescape(text: &str) -> Option<String> {
    percent_decode_str(text)
        .decode_utf8()
        .ok()
        .map(String::from)
        .filter(|text| !text.is_empty())
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

impl EtcdLocation {
    pub fn lease(&self) -> Duration {
        self.lease
    }

    pub(super) fn place(&self) -> Place {
        Place::Etcd {
            members: self.members.iter().map(Address::to_string).collect(),
            prefix: self.prefix.clone(),
        }
    }

    fn parse(text: &str, tls: bool) -> Result<Self, BadLocation> {
        // Before anything else, since no later error may quote a password, whatever characters it holds.
        if text
            .split_once('@')
            .is_some_and(|(before, _)| before.contains(':'))
        {
            return Err(BadLocation::Password);
        }
        let (text, options) = text.split_once('?').unwrap_or((text, ""));
        let (user, text) = match text.split_once('@') {
            Some((user, rest)) => (Some(unescape(user).ok_or(BadLocation::User)?), rest),
            None => (None, text),
        };
        let (members, path) = text.split_once('/').unwrap_or((text, ""));
        let prefix = match path.trim_end_matches('/') {
            "" => DEFAULT_PREFIX.into(),
            path if path.split('/').all(is_word) => format!("/{path}"),
            path => return Err(BadLocation::Prefix(format!("/{path}"))),
        };
        let mut location = Self {
            members: members
                .split(',')
                .map(str::parse)
                .collect::<Result<_, _>>()?,
            prefix,
            tls,
            ca: None,
            cert: None,
            key: None,
            user,
            password_file: None,
            lease: DEFAULT_LEASE,
            history: Some(DEFAULT_HISTORY),
            quota: DEFAULT_QUOTA,
        };
        let mut seen = BTreeSet::new();
        for option in options.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            if !seen.insert(name) {
                return Err(BadLocation::Twice(name.into()));
            }
            location.set(name, &unescape(value).unwrap_or_default())?;
        }
        location.tls |= location.ca.is_some();
        location.check_needs().map(|()| location)
    }

    fn set(&mut self, option: &str, value: &str) -> Result<(), BadLocation> {
        let bad = |expected| BadLocation::Value {
            option: option.into(),
            expected,
        };
        let file = || {
            std::path::absolute(value)
                .map(Some)
                .map_err(|_| bad("the path of a file"))
        };
        let seconds = |least, most| {
            let time = humantime::parse_duration(value).ok();
            time.filter(|time| time.subsec_nanos() == 0 && (least..=most).contains(&time.as_secs()))
        };
        match option {
            "ca" => self.ca = file()?,
            "cert" => self.cert = file()?,
            "key" => self.key = file()?,
            "password-file" => self.password_file = file()?,
            "password" => return Err(BadLocation::Password),
            "lease" => {
                self.lease = seconds(2, 600).ok_or_else(|| bad("whole seconds from 2s to 10m"))?
            }
            "history" if value == "all" => self.history = None,
            "history" => {
                self.history =
                    Some(seconds(1, 86400).ok_or_else(|| bad("`all`, or from 1s to 24h"))?)
            }
            "quota" => self.quota = value.parse().map_err(|_| bad("a size, such as 8GiB"))?,
            _ => return Err(BadLocation::Unknown(option.into())),
        }
        Ok(())
    }

    fn check_needs(&self) -> Result<(), BadLocation> {
        let unmet = [
            (self.cert.is_some() && self.key.is_none(), "`cert`", "`key`"),
            (self.key.is_some() && self.cert.is_none(), "`key`", "`cert`"),
            (
                self.cert.is_some() && !self.tls,
                "`cert`",
                "TLS: give `ca`, or write `etcds://`",
            ),
            (
                self.password_file.is_some() && self.user.is_none(),
                "`password-file`",
                "`USER@` before the members",
            ),
        ];
        let first = unmet.into_iter().find(|(unmet, ..)| *unmet);
        first.map_or(Ok(()), |(_, given, missing)| {
            Err(BadLocation::Needs { given, missing })
        })
    }
}

impl FromStr for Address {
    type Err = BadLocation;

    fn from_str(text: &str) -> Result<Self, BadLocation> {
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            let host = match host.strip_prefix('[') {
                Some(rest) => rest
                    .strip_suffix(']')?
                    .parse::<Ipv6Addr>()
                    .ok()?
                    .to_string(),
                None => is_word(host).then(|| host.to_ascii_lowercase())?,
            };
            Some(Self {
                host,
                port: port.parse::<NonZeroU16>().ok()?.get(),
            })
        };
        parse().ok_or_else(|| BadLocation::Member(text.into()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(out, "[{host}]:{port}")
        } else {
            write!(out, "{host}:{port}")
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self::Etcd(etcd) = self else {
            return out.write_str("sqlite");
        };
        out.write_str(if etcd.tls { "etcds://" } else { "etcd://" })?;
        if let Some(user) = &etcd.user {
            write!(out, "{}@", utf8_percent_encode(user, ESCAPED_IN_USER))?;
        }
        let members: Vec<_> = etcd.members.iter().map(Address::to_string).collect();
        write!(out, "{}{}", members.join(","), etcd.prefix)?;

        let file = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let seconds = |time: Duration| format!("{}s", time.as_secs());
        let options = [
            ("ca", file(&etcd.ca)),
            ("cert", file(&etcd.cert)),
            ("key", file(&etcd.key)),
            ("password-file", file(&etcd.password_file)),
            (
                "lease",
                (etcd.lease != DEFAULT_LEASE).then(|| seconds(etcd.lease)),
            ),
            (
                "history",
                (etcd.history != Some(DEFAULT_HISTORY))
                    .then(|| etcd.history.map_or("all".into(), seconds)),
            ),
            (
                "quota",
                (etcd.quota != DEFAULT_QUOTA).then(|| etcd.quota.as_u64().to_string()),
            ),
        ];
        let given = options
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        for (position, (name, value)) in given.enumerate() {
            let separator = if position == 0 { '?' } else { '&' };
            write!(
                out,
                "{separator}{name}={}",
                utf8_percent_encode(&value, ESCAPED_IN_OPTION)
            )?;
        }
        Ok(())
    }
}

impl TryFrom<String> for Location {
    type Error = BadLocation;

    fn try_from(text: String) -> Result<Self, BadLocation> {
        text.parse()
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.to_string()
    }
}
