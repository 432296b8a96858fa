//! Runs programs and turns their failures into readable messages.

use std::process::{Command, Stdio};

pub(crate) trait Run {
    /// Standard output, or the command line with its exit status and all that it printed.
    fn try_bytes(&mut self) -> Result<Vec<u8>, String>;

    /// As [`Run::try_bytes`], as text without trailing white space.
    fn try_run(&mut self) -> Result<String, String> {
        let output = self.try_bytes()?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    #[track_caller]
    fn run(&mut self) -> String {
        match self.try_run() {
            Ok(output) => output,
            Err(failure) => panic!("{failure}"),
        }
    }
}

impl Run for Command {
    fn try_bytes(&mut self) -> Result<Vec<u8>, String> {
        let output = self
            .output()
            .map_err(|error| format!("cannot run `{}`: {error}", command_line(self)))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(format!(
            "`{}` failed ({}):\n{}{}",
            command_line(self),
            output.status,
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        ))
    }
}

fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}

pub(crate) fn command(program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(args);
    command
}

/// Runs `source | sink` and panics unless both succeed.
pub(crate) fn pipe(source: &mut Command, mut sink: Command) {
    let line = command_line(source);
    let mut child = source
        .stdout(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run `{line}`: {error}"));
    let consumed = sink.stdin(child.stdout.take().expect("piped")).try_run();
    // The sink holds the pipe open, which would block a source that has more to write.
    drop(sink);
    let status = child.wait().expect("waiting for a child");
    if let Err(failure) = consumed {
        panic!("{failure}");
    }
    assert!(status.success(), "`{line}` failed ({status})");
}
