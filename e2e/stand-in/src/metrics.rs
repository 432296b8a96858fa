//! `/metrics`, with the one series that every role has. CubeFS gives it only after a minute, and with labels.

use crate::http::Response;

pub fn of(role: &str) -> Response {
    let prefix = if role == "datanode" { "dataNode" } else { role };
    Response::text(200, &format!("cfs_{prefix}_version 1"))
}
