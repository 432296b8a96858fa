//! The command line, in the syntax of Go's `flag` package.

#[derive(Default)]
pub struct Flags {
    pub version: bool,
    pub foreground: bool,
    pub redirect_std: bool,
    pub config_file: String,
}

impl Flags {
    pub fn parse(mut args: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut flags = Flags { redirect_std: true, ..Flags::default() };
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
