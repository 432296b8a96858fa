//! Passphrases of key files: got once, and kept in memory only. Everything here blocks.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::process::Command;
use tokio::sync::Mutex;

use super::deadline::Pause;

const VARIABLE: &str = "ADM_SSH_PASSPHRASE";
const TRIES_ON_A_TERMINAL: usize = 3;
const ASKPASS_DEADLINE: Duration = Duration::from_secs(60);
/// How long a program that gave no passphrase is left alone.
const ASKPASS_REST: Duration = Duration::from_secs(60);

/// Locked while someone is asked, so that the other logins wait for that answer.
static ANSWERS: Mutex<BTreeMap<PathBuf, Answer>> = Mutex::const_new(BTreeMap::new());

/// Has no `Debug`, so that it cannot be logged by accident.
enum Answer {
    Passphrase(String),
    Missing {
        cause: String,
        until: Option<Instant>,
    },
}

enum Source {
    Variable(String),
    Terminal,
    Askpass(OsString),
}

/// Gives what `attempt` gives for the passphrase of `file`, or why there is none.
/// `attempt` gives `None` for a wrong one.
pub async fn with_passphrase<T>(
    file: &Path,
    attempt: impl AsyncFn(&str) -> Option<T>,
) -> Result<T, String> {
    let mut answers = ANSWERS.lock().await;
    match answers.get(file) {
        Some(Answer::Passphrase(passphrase)) => {
            let passphrase = passphrase.clone();
            drop(answers);
            if let Some(outcome) = attempt(&passphrase).await {
                return Ok(outcome);
            }
            ANSWERS.lock().await.remove(file);
            return Err("its passphrase has changed".into());
        }
        Some(Answer::Missing { cause, until })
            if until.is_none_or(|until| Instant::now() < until) =>
        {
            return Err(cause.clone());
        }
        _ => {}
    }

    let sources = Source::available();
    let mut causes = Vec::new();
    for source in &sources {
        match source.unlock(file, &attempt).await {
            Ok((passphrase, outcome)) => {
                answers.insert(file.to_owned(), Answer::Passphrase(passphrase));
                return Ok(outcome);
            }
            Err(cause) => causes.push(cause),
        }
    }
    let Some(last) = sources.last() else {
        return Err(format!(
            "no terminal, SSH_ASKPASS or {VARIABLE} to give its passphrase"
        ));
    };
    let cause = causes.join(", and ");
    let until = (!matches!(last, Source::Terminal)).then(|| Instant::now() + ASKPASS_REST);
    answers.insert(
        file.to_owned(),
        Answer::Missing {
            cause: cause.clone(),
            until,
        },
    );
    Err(cause)
}

impl Source {
    fn available() -> Vec<Self> {
        let requirement = env::var("SSH_ASKPASS_REQUIRE").unwrap_or_default();
        let askpass = env::var_os("SSH_ASKPASS")
            .filter(|program| !program.is_empty() && requirement != "never");
        let askpass = askpass.map(Self::Askpass);
        let terminal = io::stdin().is_terminal().then_some(Self::Terminal);
        let asked = if matches!(&*requirement, "prefer" | "force") {
            askpass.or(terminal)
        } else {
            terminal.or(askpass)
        };
        let variable = env::var(VARIABLE)
            .ok()
            .filter(|passphrase| !passphrase.is_empty());
        variable
            .map(Self::Variable)
            .into_iter()
            .chain(asked)
            .collect()
    }

    async fn unlock<T>(
        &self,
        file: &Path,
        attempt: &impl AsyncFn(&str) -> Option<T>,
    ) -> Result<(String, T), String> {
        let (name, tries) = match self {
            Self::Variable(_) => (VARIABLE, 1),
            Self::Terminal => ("the terminal", TRIES_ON_A_TERMINAL),
            Self::Askpass(_) => ("SSH_ASKPASS", 1),
        };
        for turn in 0..tries {
            let again = if turn == 0 { "" } else { "That was wrong. " };
            let passphrase = match self
                .ask(&format!(
                    "{again}Enter passphrase for key '{}': ",
                    file.display()
                ))
                .await
            {
                Ok(passphrase) if passphrase.is_empty() => {
                    return Err(format!("{name} gave no passphrase"));
                }
                Ok(passphrase) => passphrase,
                Err(error) => return Err(format!("{name} gave no passphrase ({error})")),
            };
            if !passphrase.contains('\0')
                && let Some(outcome) = attempt(&passphrase).await
            {
                return Ok((passphrase, outcome));
            }
        }
        Err(format!("{name} gave a wrong passphrase"))
    }

    async fn ask(&self, prompt: &str) -> io::Result<String> {
        match self {
            Self::Variable(passphrase) => Ok(passphrase.clone()),
            Self::Terminal => {
                let _pause = Pause::begin();
                // On a line of its own, a progress bar cannot draw over it.
                rpassword::prompt_password(format!("{prompt}\n"))
            }
            Self::Askpass(program) => {
                let _pause = Pause::begin();
                let mut askpass = Command::new(program);
                askpass.arg(prompt).stdin(Stdio::null()).kill_on_drop(true);
                let output = tokio::time::timeout(ASKPASS_DEADLINE, askpass.output()).await??;
                if !output.status.success() {
                    return Err(io::Error::other(output.status.to_string()));
                }
                Ok(String::from_utf8_lossy(&output.stdout)
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .to_owned())
            }
        }
    }
}
