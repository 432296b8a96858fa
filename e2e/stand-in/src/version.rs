//! Which CubeFS release this process plays.

pub fn name() -> String {
    std::env::var("STAND_IN_VERSION").unwrap_or_else(|_| "v3.5.3".to_owned())
}

pub fn banner(role: &str) -> String {
    let version = name();
    format!(
        "CubeFS {role}\nVersion : {version}\nBranch  : stand-in\nCommit  : none\n\
         Build   : adm's stand-in, a test double and not CubeFS\n"
    )
}

/// True from 3.5 on, and for a name that is no version number.
pub fn knows_media_types() -> bool {
    let name = name();
    let mut numbers = name
        .trim_start_matches('v')
        .split('.')
        .map(|part| part.parse::<u32>().ok());
    match (numbers.next().flatten(), numbers.next().flatten()) {
        (Some(major), Some(minor)) => (major, minor) >= (3, 5),
        _ => true,
    }
}
