//! What the server asks of the machine that it runs on.

use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::protocol::Space;

/// CubeFS demands 1,024,000, which few test machines can grant.
const OPEN_FILES: u64 = 4096;

pub fn demand_open_files() -> Result<(), &'static str> {
    let hard_limit = getrlimit(Resource::Nofile).maximum;
    let wanted = Rlimit {
        current: Some(OPEN_FILES),
        maximum: Some(OPEN_FILES),
    };
    // Checked first, as root could raise the limit and a container's root cannot.
    if hard_limit.is_some_and(|limit| limit < OPEN_FILES)
        || setrlimit(Resource::Nofile, wanted).is_err()
    {
        return Err("Error Setting Rlimit operation not permitted");
    }
    Ok(())
}

/// The host's memory in bytes, whatever limit the container has.
pub fn total_memory() -> Result<u64, String> {
    let meminfo = std::fs::read_to_string("/proc/meminfo").map_err(|error| error.to_string())?;
    let mut words = meminfo.split_whitespace();
    words.find(|&word| word == "MemTotal:");
    let kibibytes = words.next().and_then(|word| word.parse::<u64>().ok());
    Ok(kibibytes.ok_or("get total mem failed")? * 1024)
}

/// The file system that holds `path`, less `reserve` bytes. `None` if the path has gone.
pub fn disk_space(path: &Path, reserve: u64) -> Option<Space> {
    let stats = rustix::fs::statvfs(path).ok()?;
    Some(Space {
        total: (stats.f_blocks * stats.f_frsize).saturating_sub(reserve),
        used: (stats.f_blocks - stats.f_bfree) * stats.f_frsize,
        available: (stats.f_bavail * stats.f_frsize).saturating_sub(reserve),
    })
}
