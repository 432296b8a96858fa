//! Runs a person's command in a running container.

use std::pin::Pin;

use bollard::container::LogOutput;
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::io::AsyncWrite;

use super::fleet::CALL_DEADLINE;
use super::{Error, Machine, within};

pub struct Execution {
    pub id: String,
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    /// It ends when the command does.
    pub output: BoxStream<'static, Result<Printed, Error>>,
}

pub struct Printed {
    pub bytes: Bytes,
    pub is_error: bool,
}

impl Machine {
    /// `terminal` has the rows and columns of one, if the command is to have one.
    pub async fn exec(
        &self,
        container: &str,
        command: &[String],
        takes_input: bool,
        terminal: Option<[u16; 2]>,
    ) -> Result<Execution, Error> {
        let config = ExecConfig {
            cmd: Some(command.into()),
            attach_stdin: Some(takes_input),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            tty: Some(terminal.is_some()),
            console_size: terminal.map(|size| size.map(Into::into).into()),
            ..ExecConfig::default()
        };
        let (docker, doing) = (self.docker().await?, "starting the command");
        within(CALL_DEADLINE, doing, async {
            let id = docker.create_exec(container, config).await?.id;
            let StartExecResults::Attached { input, output } = docker.start_exec(&id, None).await?
            else {
                return Err(Error::Command {
                    doing,
                    output: "Docker has detached it".into(),
                });
            };
            let printed = |piece: LogOutput| Printed {
                is_error: matches!(piece, LogOutput::StdErr { .. }),
                bytes: piece.into_bytes(),
            };
            Ok(Execution {
                id,
                input,
                output: output.map(move |piece| Ok(printed(piece?))).boxed(),
            })
        })
        .await
    }

    pub async fn exit_code(&self, execution: &str) -> Result<u8, Error> {
        let doing = "asking how the command ended";
        let state = within(CALL_DEADLINE, doing, async {
            Ok(self.docker().await?.inspect_exec(execution).await?)
        })
        .await?;
        state
            .exit_code
            .and_then(|code| code.try_into().ok())
            .ok_or(Error::Command {
                doing,
                output: "it still runs".into(),
            })
    }
}
