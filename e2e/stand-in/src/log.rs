//! The two logs that an operator reads: the process's output and its error log.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::SystemTime;

static OUTPUT: OnceLock<File> = OnceLock::new();
static ERRORS: OnceLock<File> = OnceLock::new();

pub fn open(log_dir: &str, module: &str, redirect_std: bool) -> io::Result<()> {
    open_errors(Path::new(log_dir), module)?;
    if redirect_std {
        open_output(Path::new(log_dir), module)
    } else {
        Ok(())
    }
}

pub fn open_errors(log_dir: &Path, module: &str) -> io::Result<()> {
    let errors = append(&log_dir.join(module), &format!("{module}_error.log"))?;
    ERRORS.get_or_init(|| errors);
    Ok(())
}

pub fn open_output(log_dir: &Path, module: &str) -> io::Result<()> {
    let output = append(&log_dir.join(module), "output.log")?;
    OUTPUT.get_or_init(|| output);
    Ok(())
}

fn append(dir: &Path, name: &str) -> io::Result<File> {
    fs::create_dir_all(dir)?;
    File::options()
        .create(true)
        .append(true)
        .open(dir.join(name))
}

/// To `output.log`, or to stderr while that is not open.
pub fn output(message: &str) {
    write(OUTPUT.get(), message);
}

pub fn error(message: &str) {
    write(ERRORS.get(), &format!("[ERROR] {message}"));
}

fn write(file: Option<&File>, message: &str) {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let now = now.replace('-', "/").replace(['T', 'Z'], " ");
    let line = format!("{now}{message}\n");
    let _ = match file {
        Some(mut file) => file.write_all(line.as_bytes()),
        None => io::stderr().write_all(line.as_bytes()),
    };
}
