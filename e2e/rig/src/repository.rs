//! A bare Git repository, and a clone that pushes to it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::command::{Run, command};

pub struct Repository {
    pub bare: PathBuf,
    pub clone: PathBuf,
    /// Stands in for the home directory, so that the real Git config and keyring are never used.
    pub home: PathBuf,
}

impl Repository {
    pub const AUTHOR: &str = "Ada <ada@example.com>";

    /// An empty one in `parent`, whose HEAD is the branch `trunk`.
    pub fn new(parent: &Path) -> Self {
        Self::with_hash(parent, "sha1")
    }

    pub fn with_hash(parent: &Path, hash: &str) -> Self {
        let [bare, clone, home] = ["origin.git", "clone", "author"].map(|name| parent.join(name));
        [&clone, &home]
            .into_iter()
            .for_each(|folder| fs::create_dir_all(folder).unwrap());
        let repository = Self { bare, clone, home };
        let init = ["init", "--initial-branch=trunk", "--object-format", hash];
        repository.git(&init);
        repository.git(&[&init[..], &["--bare", repository.url()]].concat());
        repository
    }

    pub fn url(&self) -> &str {
        self.bare.to_str().unwrap()
    }

    /// Runs in the clone.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = command(
            "git",
            &["-c", "user.name=Ada", "-c", "user.email=ada@example.com"],
        );
        git.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", &self.home);
        git.env("GIT_CONFIG_NOSYSTEM", "1")
            .current_dir(&self.clone)
            .args(arguments)
            .run()
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let path = self.clone.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Commits all that is in the clone and pushes it. Gives the commit's id.
    #[track_caller]
    pub fn publish(&self, subject: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message", subject]);
        self.push()
    }

    /// Makes `trunk` what the clone's HEAD is, by force if need be.
    #[track_caller]
    pub fn push(&self) -> String {
        self.git(&[
            "push",
            "--force",
            "--tags",
            self.url(),
            "HEAD:refs/heads/trunk",
        ]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn rewind(&self, commit: &str) {
        self.git(&["reset", "--hard", commit]);
        self.push();
    }

    pub fn take_offline(&self) {
        fs::rename(&self.bare, self.bare.with_extension("away")).unwrap();
    }

    pub fn bring_back(&self) {
        fs::rename(self.bare.with_extension("away"), &self.bare).unwrap();
    }
}
