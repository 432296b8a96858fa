//! Has OpenSSH's own client read its configuration. Everything here blocks.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use adm_controllers::model::host::SshAccess;
use adm_controllers::model::ssh::{Client, ConfigFiles, Destination, Options};
use tempfile::NamedTempFile;

use super::{Error, Settings};

/// The user of this process, with manifests in `folder`.
pub fn this_client(folder: PathBuf) -> Client {
    Client {
        user: env::var("USER")
            .or_else(|_| env::var("LOGNAME"))
            .unwrap_or_else(|_| "root".into()),
        home: env::home_dir().unwrap_or_else(|| "/".into()),
        folder,
        system_config_file: "/etc/ssh/ssh_config".into(),
        variable: |name| env::var(name).ok(),
    }
}

pub fn resolve(access: &SshAccess, client: &Client) -> Result<Settings, Error> {
    let unusable = |cause| Error::UnusableConfig {
        host: access.hostname.clone(),
        cause,
    };
    let config = Config::gather(client.config_files(access)).map_err(unusable)?;
    client
        .route(access, &|destination| config.ask(destination, &client.home))
        .map_err(unusable)
}

/// What `ssh` is given to read, before adm's defaults.
#[derive(Default)]
struct Config {
    text: Vec<u8>,
    /// The file of which it is a copy.
    original: Option<PathBuf>,
}

impl Config {
    fn gather(files: ConfigFiles) -> Result<Self, String> {
        match files {
            ConfigFiles::None => Ok(Self::default()),
            ConfigFiles::Usual(files) => {
                let lines = files
                    .iter()
                    .filter(|file| file.exists())
                    .map(|file| format!("Include \"{}\"\n", file.display()));
                Ok(Self {
                    text: lines.collect::<String>().into(),
                    original: None,
                })
            }
            // ssh is strict about the owner of an included file, and not about that of one given with -F.
            ConfigFiles::Only(file) => match fs::read(&file) {
                Ok(text) => Ok(Self {
                    text,
                    original: Some(file),
                }),
                Err(error) => Err(format!("{}: {error}", file.display())),
            },
        }
    }

    fn ask(&self, destination: &Destination, home: &Path) -> Result<Options, String> {
        if self.text.is_empty() {
            return Ok(Options::default());
        }
        self.run(destination, home)
            .map_err(|error| format!("cannot run `ssh -G` to read it: {error}"))?
    }

    /// The inner error is what ssh says of the config.
    fn run(&self, destination: &Destination, home: &Path) -> io::Result<Result<Options, String>> {
        let mut file = NamedTempFile::new()?;
        file.write_all(&[&self.text, destination.defaults().as_bytes()].concat())?;
        let mut ssh = Command::new("ssh");
        ssh.args(["-G", "-v", "-T", "-F"])
            .arg(file.path())
            .env("HOME", home)
            .stdin(Stdio::null());
        ssh.args(destination.user.map(|user| format!("-l{user}")));
        let output = ssh
            .args(destination.port.map(|port| format!("-p{port}")))
            .args(["--", destination.name])
            .output()?;

        let copy = file.path().to_string_lossy();
        let original = self
            .original
            .as_ref()
            .map_or("the SSH config".into(), |file| file.to_string_lossy());
        let log = String::from_utf8_lossy(&output.stderr).replace(&*copy, &original);
        if !output.status.success() {
            let complaints = log
                .lines()
                .map(str::trim)
                .filter(|line| !line.starts_with("debug") && !line.starts_with("OpenSSH_"));
            return Ok(Err(complaints.collect::<Vec<_>>().join("; ")));
        }
        let mut options = Options::parse(&String::from_utf8_lossy(&output.stdout));
        options.blocks = log.lines().filter_map(applied_block).collect();
        Ok(Ok(options))
    }
}

/// From a line of `ssh -v`. `Host *` applies always, and so explains nothing.
fn applied_block(line: &str) -> Option<String> {
    let (place, patterns) = line
        .trim()
        .strip_prefix("debug1: ")?
        .split_once(": Applying options for ")?;
    let (file, number) = place.rsplit_once(" line ")?;
    (patterns != "*").then(|| format!("`Host {patterns}` at {file}:{number}"))
}
