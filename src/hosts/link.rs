//! The way to one host: an SSH connection, or this machine.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use adm_controllers::model::host::Access;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::process::{Child, Command};

use super::Error;
use crate::http::Stream;
use crate::ssh;

const DOCKER_SOCKET: &str = "/var/run/docker.sock";

#[derive(Clone)]
pub enum Link {
    Local,
    Ssh(Arc<ssh::Remote>),
}

impl Link {
    pub fn new(access: &Access, folder: &Path, pool: &ssh::Pool) -> Self {
        let Access::Ssh(access) = access else {
            return Self::Local;
        };
        Self::Ssh(Arc::new(ssh::Remote::new(
            access.clone(),
            ssh::this_client(folder.into()),
            pool.clone(),
        )))
    }

    /// Has the next use log in afresh.
    pub async fn renew(&self) {
        if let Self::Ssh(remote) = self {
            remote.renew().await;
        }
    }

    pub async fn open_docker(&self) -> Result<Stream, Error> {
        let Self::Ssh(remote) = self else {
            return open_local_docker().await;
        };
        Ok(Stream::new(remote.open_docker(DOCKER_SOCKET).await?))
    }

    /// Connects from the host, so that adm needs no port but SSH's.
    pub async fn open_tcp(&self, address: SocketAddr) -> Result<Stream, Error> {
        Ok(match self {
            Self::Local => Stream::new(TcpStream::connect(address).await?),
            Self::Ssh(remote) => Stream::new(remote.open_tcp(address).await?),
        })
    }

    /// Like [`Link::run`], for a script that goes on until its output is dropped.
    pub async fn start(
        &self,
        script: &str,
        arguments: &[&str],
    ) -> Result<Box<dyn AsyncRead + Send + Unpin>, Error> {
        let input = with_arguments(script, arguments);
        if let Self::Ssh(remote) = self {
            return Ok(Box::new(remote.start_script(input.as_bytes()).await?));
        }
        let output = local_shell(&input).await?.stdout;
        Ok(Box::new(
            output.ok_or_else(|| io::Error::other("sh has no output"))?,
        ))
    }

    /// Runs a POSIX shell script and gives its output. `arguments` reach it as text, whatever they hold.
    pub async fn run(
        &self,
        doing: &'static str,
        script: &str,
        arguments: &[&str],
    ) -> Result<Vec<u8>, Error> {
        let input = with_arguments(script, arguments);
        let (succeeded, stdout, stderr) = match self {
            Self::Local => {
                let output = local_shell(&input).await?.wait_with_output().await?;
                (output.status.success(), output.stdout, output.stderr)
            }
            Self::Ssh(remote) => {
                let output = remote.run_script(input.as_bytes()).await?;
                (output.status == 0, output.stdout, output.stderr)
            }
        };
        if succeeded {
            Ok(stdout)
        } else {
            Err(Error::Command {
                doing,
                output: String::from_utf8_lossy(&stderr).trim().into(),
            })
        }
    }
}

/// The shell runs nothing until it has read the closing brace, so a script that is cut off does nothing.
fn with_arguments(script: &str, arguments: &[&str]) -> String {
    let quoted: Vec<_> = arguments
        .iter()
        .map(|argument| format!("'{}'", argument.replace('\'', r"'\''")))
        .collect();
    format!("{{\nset -- {}\n{script}\n}} </dev/null\n", quoted.join(" "))
}

async fn local_shell(input: &str) -> io::Result<Child> {
    let mut shell = Command::new("sh")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut stdin = shell
        .stdin
        .take()
        .ok_or_else(|| io::Error::other("sh has no input"))?;
    stdin.write_all(input.as_bytes()).await?;
    Ok(shell)
}

async fn open_local_docker() -> Result<Stream, Error> {
    let host = std::env::var("DOCKER_HOST")
        .ok()
        .filter(|host| !host.is_empty());
    let socket = host.as_deref().map_or(DOCKER_SOCKET, |host| {
        host.strip_prefix("unix://").unwrap_or(host)
    });
    let stream = UnixStream::connect(socket).await;
    stream.map(Stream::new).map_err(|cause| Error::Socket {
        socket: socket.into(),
        cause: cause.to_string(),
    })
}
