//! The command line, in the syntax of Go's `flag` package.

use std::process::ExitCode;

use crate::{log, version};

/// What both programs do with their command line. `role` is for the banner.
pub fn run(role: &str, program: fn(&Flags) -> Result<(), String>) -> ExitCode {
    let outcome = match Flags::parse(std::env::args().skip(1)) {
        Err(problem) => {
            eprintln!("{problem}");
            return ExitCode::from(2);
        }
        Ok(flags) if flags.version => {
            print!("{}", version::banner(role));
            Ok(())
        }
        Ok(flags) if flags.foreground => program(&flags),
        Ok(_) => Err("the stand-in runs only in the foreground: pass -f".to_owned()),
    };
    outcome
        .inspect_err(|problem| log::output(problem))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[derive(Default)]
pub struct Flags {
    pub version: bool,
    pub foreground: bool,
    pub redirect_std: bool,
    pub config_file: String,
}

impl Flags {
    fn parse(mut args: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut flags = Flags {
            redirect_std: true,
            ..Flags::default()
        };
        // Go stops at the first word that is no flag, so `-redirect-std false` means true.
        while let Some(arg) = args.next().filter(|arg| arg.starts_with('-')) {
            let flag = arg.trim_start_matches('-');
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (flag, None),
            };
            let switch = || match value {
                None | Some("true" | "1") => Ok(true),
                Some("false" | "0") => Ok(false),
                Some(other) => Err(format!("invalid boolean value {other:?} for -{name}")),
            };
            match name {
                "v" => flags.version = switch()?,
                "f" => flags.foreground = switch()?,
                "redirect-std" => flags.redirect_std = switch()?,
                "c" => {
                    let file = value.map(str::to_owned).or_else(|| args.next());
                    flags.config_file = file.ok_or("flag needs an argument: -c")?;
                }
                _ => return Err(format!("flag provided but not defined: -{name}")),
            }
        }
        Ok(flags)
    }
}
