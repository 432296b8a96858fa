//! Reads OpenSSH's client configuration. Everything here blocks.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use adm_controllers::host::SshAccess;
use adm_controllers::ssh::{Client, Config};

use super::{Error, Settings};

/// The user of this process, with manifests in `folder`.
pub fn this_client(folder: PathBuf) -> Client {
    Client {
        user: env::var("USER").or_else(|_| env::var("LOGNAME")).unwrap_or_else(|_| "root".into()),
        home: env::home_dir().unwrap_or_else(|| "/".into()),
        folder,
    }
}

pub fn resolve(access: &SshAccess, client: &Client) -> Result<Settings, Error> {
    load(access, client)
        .and_then(|config| client.route(access, &config))
        .map_err(|cause| Error::UnusableConfig { host: access.hostname.clone(), cause })
}

fn load(access: &SshAccess, client: &Client) -> Result<Config, String> {
    let Some(file) = client.config_file(access) else { return Ok(Config::default()) };
    match read(&file.path) {
        Ok(text) => Config::parse(&file.path, &text, &|pattern| included(pattern, &client.home)),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !file.must_exist => Ok(Config::default()),
        Err(error) => Err(format!("{}: {error}", file.path.display())),
    }
}

/// As in OpenSSH, a relative pattern starts in `~/.ssh`, and one that matches nothing is no mistake.
fn included(pattern: &str, home: &Path) -> Result<Vec<(PathBuf, String)>, String> {
    let home = PathBuf::from(glob::Pattern::escape(&home.to_string_lossy()));
    let full = pattern.strip_prefix("~/").map_or_else(|| home.join(".ssh").join(pattern), |rest| home.join(rest));
    let paths = glob::glob(&full.to_string_lossy()).map_err(|error| format!("`{pattern}`: {}", error.msg))?;
    // glob's own option for this panics on a name that is not UTF-8.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let with_text = |path: PathBuf| match read(&path) {
        Ok(text) => Ok((path, text)),
        Err(error) => Err(format!("{}: {error}", path.display())),
    };
    paths.flatten().filter(|path| path.is_file() && (is_hidden(&full) || !is_hidden(path))).map(with_text).collect()
}

fn read(path: &Path) -> io::Result<String> {
    fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
