//! `/metrics`, with one gauge under the role's prefix.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::http::Response;

static FIRST_ASKED: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

pub fn of(role: &str) -> Response {
    let prefix = if role == "datanode" { "dataNode" } else { role };
    let milliseconds = FIRST_ASKED.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    Response::text(200, &format!("cfs_{prefix}_start_time {milliseconds}"))
}
