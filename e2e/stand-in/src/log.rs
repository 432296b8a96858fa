//! The two logs that an operator reads: the process's output and its error log.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::SystemTime;

static OUTPUT: OnceLock<File> = OnceLock::new();
static ERRORS: OnceLock<File> = OnceLock::new();

pub fn open(log_dir: &str, module: &str, redirect_std: bool) -> io::Result<()> {
    let dir = Path::new(log_dir).join(module);
    fs::create_dir_all(&dir)?;
    let append = |name: &str| File::options().create(true).append(true).open(dir.join(name));
    let errors = append(&format!("{module}_error.log"))?;
    ERRORS.get_or_init(|| errors);
    if redirect_std {
        let output = append("output.log")?;
        OUTPUT.get_or_init(|| output);
    }
    Ok(())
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
