//! `adm serve --git` against real repositories. The cluster's one host never answers.

mod faults;
mod refs;
mod signatures;
mod transports;

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Output};

use adm::store::StateDirectory;
use adm_rig::{Repository, eventually};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::fixture::DEADLINE;

/// Dropping it is `kill -9`.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

struct Team {
    operator: Option<Process>,
    repository: Repository,
    environment: Vec<(&'static str, OsString)>,
    host: TcpListener,
    temp: TempDir,
}

impl Team {
    /// The manifests lie in the clone's folder `prod`, and are not committed yet.
    fn new() -> Self {
        Self::with_hash("sha1")
    }

    fn with_hash(hash: &str) -> Self {
        let temp = TempDir::new().unwrap();
        let host = TcpListener::bind("127.0.0.1:0").unwrap();
        let repository = Repository::with_hash(temp.path(), hash);
        let team = Self {
            operator: None,
            repository,
            environment: Vec::new(),
            host,
            temp,
        };
        let ssh = json!({"port": team.host.local_addr().unwrap().port(), "configFile": "none"});
        let hosts = json!([{"host": "h1", "hostname": "127.0.0.1", "ssh": ssh}]);
        team.write("Zone", json!({"nodesets": [{"name": "a", "hosts": hosts}]}));
        team.write("MetaNode", json!({"deploy": [{"host": "h1"}]}));
        team.write(
            "DataNode",
            json!({"deploy": [{"host": "h1"}], "disks": [{"path": "/disk0"}]}),
        );
        team.set_level("warn");
        team
    }

    fn write(&self, kind: &str, spec: Json) {
        let text = format!(
            "apiVersion: cubefs.adm/v1\nkind: {kind}\nmetadata: {{name: demo}}\nspec: {spec}\n"
        );
        self.repository.write(&format!("prod/{kind}.yaml"), text);
    }

    fn set_level(&self, level: &str) {
        self.write(
            "Master",
            json!({"deploy": [{"host": "h1"}], "config": {"logLevel": level}}),
        );
    }

    fn publish_level(&self, level: &str) -> String {
        self.set_level(level);
        self.repository.publish(level)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.temp.path().join(name)
    }

    /// A file as a relative path in the manifests would find it.
    fn relative(&self, path: &str) -> Result<String, String> {
        let folder = StateDirectory::new(self.path("state")).folder().unwrap();
        fs::read_to_string(folder.join(path)).map_err(|error| error.to_string())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut adm = Command::new(env!("CARGO_BIN_EXE_adm"));
        adm.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1");
        adm.env("HOME", self.path("home"))
            .env("ADM_STATE", self.path("state"))
            .envs(self.environment.clone());
        adm.current_dir(self.temp.path()).args(arguments);
        adm
    }

    fn serve(&mut self, flags: &[&str]) {
        self.serve_from("origin.git", &[flags, &["--interval=100ms"]].concat());
    }

    /// Replaces the operator, and returns once the new one answers.
    fn serve_from(&mut self, url: &str, flags: &[&str]) {
        self.operator = None;
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("log"))
            .unwrap();
        let mut serve = self.command(&["serve", "--git", url, "--path", "prod"]);
        self.operator = Some(Process(serve.args(flags).stderr(log).spawn().unwrap()));
        self.until("the operator answers", |status| {
            status["operatorRunning"] == true
        });
    }

    /// Gives stdout and stderr of a command that must exit with `code`.
    #[track_caller]
    fn run(&self, code: i32, arguments: &[&str]) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.command(arguments).output().unwrap();
        let text = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert_eq!(status.code(), Some(code), "adm {arguments:?}:\n{text}");
        text
    }

    #[track_caller]
    fn until(&self, what: &str, test: impl Fn(&Json) -> bool) -> Json {
        eventually(what, DEADLINE, || {
            let output = self.command(&["status", "-o", "json"]).output().unwrap();
            let status = serde_json::from_slice(&output.stdout).unwrap_or_default();
            let log = || fs::read_to_string(self.path("log")).unwrap_or_default();
            if test(&status) {
                Ok(status)
            } else {
                Err(format!("{status:#}\n{}", log()))
            }
        })
    }

    #[track_caller]
    fn until_applied(&self, commit: &str) -> Json {
        self.until("the commit is applied", |status| {
            let source = &status["source"];
            [&source["seen"], &source["applied"]]
                .iter()
                .all(|origin| origin["commit"] == commit)
                && source["error"].is_null()
                && !status["diagnostics"]
                    .to_string()
                    .contains(r#""level":"error""#)
        })
    }

    /// Waits for an error with these words, and checks that `good` is still in force.
    #[track_caller]
    fn until_refused(&self, words: &str, good: &str) {
        let status = self.until(words, |status| {
            status["diagnostics"].to_string().contains(words)
        });
        assert_eq!(
            (&status["stalled"], &status["source"]["applied"]["commit"]),
            (&json!(true), &json!(good))
        );
        assert_eq!(status["instances"].as_array().unwrap().len(), 3);
    }
}

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    words
        .iter()
        .for_each(|word| assert!(text.contains(word), "`{word}` is not in:\n{text}"));
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Gives its public half.
fn generate_key(path: &std::path::Path) -> String {
    succeed(
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"])
            .arg(path),
    );
    fs::read_to_string(path.with_added_extension("pub")).unwrap()
}
