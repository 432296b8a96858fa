//! Feeding a command its input and collecting its result.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::{Channel, Error};

const OUTPUT_LIMIT_MEBIBYTES: usize = 16;
/// libssh2 reports status 0 for a channel that closed without one, so success needs this proof.
const SUCCESS_MARK: &str = "adm:command-succeeded";

/// The result of a command that ran to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// As the shell reports it: above 128 after a signal.
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// What the user's login shell is given in order to run `command` in `sh`.
pub fn command_line(command: &str) -> String {
    for_any_shell(&format!(
        "sh -c {} && printf {SUCCESS_MARK} >&2",
        shell_words::quote(command)
    ))
}

/// Has `sh` run `script`, whatever the login shell is. Shells disagree on quotes, `!`, `\` and line ends, so all
/// such bytes travel as octal escapes.
pub fn for_any_shell(script: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b" -_./:=".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("\\{byte:03o}")
        }
    };
    format!(
        r#"exec sh -c 'eval "$(printf "{}")"'"#,
        script.bytes().map(escape).collect::<String>()
    )
}

/// Where a program that gives up says why.
pub fn last_line(output: &[u8]) -> String {
    String::from_utf8_lossy(output)
        .trim()
        .lines()
        .last()
        .unwrap_or("it said nothing")
        .to_owned()
}

/// Completes a command that was started with [`command_line`].
pub async fn finish(channel: Channel, stdin: &[u8], host: String) -> Result<Output, Error> {
    let (stdout, mut input) = tokio::io::split(channel.stream);
    let feed = async {
        // A command may exit without reading its input; the status tells how it went.
        let _ = input.write_all(stdin).await;
        let _ = input.shutdown().await;
        Ok(())
    };
    let total = AtomicUsize::new(0);
    let ((), stdout, mut stderr) = tokio::try_join!(
        feed,
        collect(stdout, &total, &host),
        collect(channel.stderr, &total, &host),
    )?;
    match channel.exit_status.await {
        Ok(status) if status != 0 || remove_success_mark(&mut stderr) => Ok(Output {
            status,
            stdout,
            stderr,
        }),
        _ => {
            let failure = channel.failure.get().cloned();
            Err(failure.unwrap_or(Error::CommandCutOff { host }))
        }
    }
}

/// `total` is shared between standard output and standard error.
async fn collect(
    mut stream: impl AsyncRead + Unpin,
    total: &AtomicUsize,
    host: &str,
) -> Result<Vec<u8>, Error> {
    let limit = (OUTPUT_LIMIT_MEBIBYTES << 20) + SUCCESS_MARK.len();
    let mut bytes = Vec::new();
    while let Ok(length @ 1..) = stream.read_buf(&mut bytes).await {
        if total.fetch_add(length, Ordering::Relaxed) + length > limit {
            return Err(Error::OutputTooLarge {
                host: host.to_owned(),
                mebibytes: OUTPUT_LIMIT_MEBIBYTES,
            });
        }
    }
    Ok(bytes)
}

/// The mark need not be last: a background process may write after it.
fn remove_success_mark(stderr: &mut Vec<u8>) -> bool {
    let mark = SUCCESS_MARK.as_bytes();
    let start = stderr.windows(mark.len()).rposition(|bytes| bytes == mark);
    if let Some(start) = start {
        stderr.drain(start..start + mark.len());
    }
    start.is_some()
}
