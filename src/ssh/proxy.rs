//! A `ProxyCommand` as the network.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, DuplexStream, copy, duplex, sink, split};
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::command::last_line;

const BUFFER_SIZE: usize = 64 * 1024;
const COMPLAINT_LIMIT: u64 = 16 * 1024;
const LAST_WORDS_WITHIN: Duration = Duration::from_secs(1);

/// The command is killed when the stream is dropped. If it ends by itself, the receiver gets its last words.
pub fn start(command: &str) -> io::Result<(DuplexStream, oneshot::Receiver<String>)> {
    let mut shell = Command::new("sh");
    shell
        .arg("-c")
        .arg(format!("exec {command}"))
        .kill_on_drop(true);
    let mut child = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let (Some(mut input), Some(mut output), Some(mut errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::Error::other("its ProxyCommand has no input or output"));
    };
    let ((near, far), (tell, last_words)) = (duplex(BUFFER_SIZE), oneshot::channel());
    let complaint = tokio::spawn(async move {
        let mut text = Vec::new();
        (&mut errors)
            .take(COMPLAINT_LIMIT)
            .read_to_end(&mut text)
            .await
            .ok();
        copy(&mut errors, &mut sink()).await.ok();
        last_line(&text)
    });
    tokio::spawn(async move {
        let (mut from_adm, mut to_adm) = split(far);
        tokio::select! {
            _ = copy(&mut from_adm, &mut input) => {}
            _ = copy(&mut output, &mut to_adm) => {}
        }
        drop((input, child));
        if let Ok(Ok(words)) = timeout(LAST_WORDS_WITHIN, complaint).await {
            tell.send(words).ok();
        }
    });
    Ok((near, last_words))
}
