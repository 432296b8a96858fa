//! The URL, ref and path that a user gives, checked so that Git can take none for an option or a pattern.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

const SCHEMES: [&str; 5] = ["ssh", "https", "file", "http", "git"];
const MASK: &str = "***";

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("it is empty, begins with `-`, or holds a control character")]
    Text,
    #[error("adm fetches only from paths, and over {}", SCHEMES.join(", "))]
    Scheme,
    #[error("the working directory is unknown: {0}")]
    WorkingDirectory(#[from] std::io::Error),
    #[error("it is not the name of a branch, a tag or a commit")]
    Ref,
    #[error("give a folder inside the repository, from its top and without `..`")]
    Path,
}

/// It is displayed without its credentials.
#[derive(Clone)]
pub struct Url {
    whole: String,
    shown: String,
    /// Longest first.
    secrets: Vec<String>,
}

impl FromStr for Url {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) {
            return Err(Invalid::Text);
        }
        // To Git, it is a path unless a colon comes before the first slash.
        let Some((first, rest)) = text
            .split_once(':')
            .filter(|(first, _)| !first.contains('/'))
        else {
            return Ok(Self::public(
                std::path::absolute(text)?.to_string_lossy().into(),
            ));
        };
        match rest.strip_prefix("//") {
            Some(_) if first == "file" => Ok(Self::public(text.into())),
            Some(rest) if SCHEMES.contains(&first) => Ok(Self::with_credentials(first, rest)),
            Some(_) => Err(Invalid::Scheme),
            // `HELPER::ADDRESS` has Git run a program.
            None if rest.starts_with(':') && !first.contains('[') => Err(Invalid::Scheme),
            None => Ok(Self::public(text.into())),
        }
    }
}

impl Url {
    fn public(whole: String) -> Self {
        Self {
            shown: whole.clone(),
            whole,
            secrets: Vec::new(),
        }
    }

    /// A password may hold an unescaped `/` or `@`, so all up to the last `@` is hidden. Over HTTP, the user's name
    /// or the query may be a token too.
    fn with_credentials(scheme: &str, rest: &str) -> Self {
        let is_private = |(user, _): &(&str, &str)| scheme != "ssh" || user.contains(':');
        let (user, place) = rest
            .rsplit_once('@')
            .filter(is_private)
            .unwrap_or(("", rest));
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let values = query
            .split('&')
            .map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let parts = user
            .split([':', '@', '/', '?', '#'])
            .chain(values)
            .filter(|part| !part.is_empty());
        let mut secrets: Vec<String> = parts
            .flat_map(|part| {
                [
                    part.into(),
                    percent_decode_str(part).decode_utf8_lossy().into(),
                ]
            })
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let user = if user.is_empty() {
            String::new()
        } else {
            format!("{MASK}@")
        };
        Self {
            whole: format!("{scheme}://{rest}"),
            shown: format!("{scheme}://{user}{place}"),
            secrets,
        }
    }

    /// For Git's command line only.
    pub(super) fn with_secrets(&self) -> &str {
        &self.whole
    }

    /// Masks the credentials in what Git or a server has said.
    pub fn scrub(&self, text: &str) -> String {
        self.secrets
            .iter()
            .fold(text.into(), |text, secret| mask(&text, secret))
    }
}

/// Letters of a longer word that happen to spell a short secret stay, or their masks would give it away.
fn mask(text: &str, secret: &str) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_inside = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= 8 || !is_inside {
            masked.extend([&text[copied..start], MASK]);
            copied = end;
        }
    }
    masked + &text[copied..]
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

/// `HEAD`, a branch, a tag, a full name under `refs/`, or a commit's id.
#[derive(Clone)]
pub struct Ref(String);

impl FromStr for Ref {
    type Err = Invalid;

    /// The rules are those of `git check-ref-format`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_bad_part =
            |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
        let is_bad = text.starts_with('-')
            || text.ends_with('.')
            || text == "@"
            || text.contains("..")
            || text.contains("@{")
            || text.contains(|letter: char| letter.is_control() || " ~^:?*[\\".contains(letter))
            || text.split('/').any(is_bad_part);
        if is_bad {
            Err(Invalid::Ref)
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl Ref {
    /// The full names that it may stand for. An id stands for none, so that no branch can pose as that commit.
    pub(super) fn names(&self) -> Vec<String> {
        match self.0.as_str() {
            name if name == "HEAD" || name.starts_with("refs/") => vec![name.into()],
            _ if self.as_id().is_some() => Vec::new(),
            name => vec![format!("refs/heads/{name}"), format!("refs/tags/{name}")],
        }
    }

    /// If it could be a commit's id, or the start of one.
    pub(super) fn as_id(&self) -> Option<&str> {
        (self.0.len() >= 7 && self.0.chars().all(|letter| letter.is_ascii_hexdigit()))
            .then_some(&self.0)
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A folder of the repository; `.` is its top.
#[derive(Clone)]
pub struct InnerPath(String);

impl FromStr for InnerPath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts: Vec<_> = text
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        if text.starts_with('/') || text.contains(char::is_control) || parts.contains(&"..") {
            return Err(Invalid::Path);
        }
        Ok(Self(if parts.is_empty() {
            ".".into()
        } else {
            parts.join("/")
        }))
    }
}

impl fmt::Display for InnerPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
