//! Query parameters. One that is missing or malformed gives code 2.

use std::str::FromStr;

use super::failure::Failure;
use crate::http::Request;
use crate::protocol::NodeKind;

pub fn required<T: FromStr>(request: &Request, key: &str) -> Result<T, Failure> {
    optional(request, key)?.ok_or(Failure::bad_parameter(key))
}

pub fn optional<T: FromStr>(request: &Request, key: &str) -> Result<Option<T>, Failure> {
    match request.param(key).as_str() {
        "" => Ok(None),
        text => text.parse().map(Some).or(Err(Failure::bad_parameter(key))),
    }
}

pub fn zone(request: &Request) -> String {
    Some(request.param("zoneName")).filter(|zone| !zone.is_empty()).unwrap_or("default".to_owned())
}

pub fn node_type(request: &Request) -> Result<NodeKind, Failure> {
    match required(request, "nodeType")? {
        1 => Ok(NodeKind::Meta),
        2 => Ok(NodeKind::Data),
        _ => Err(Failure::bad_parameter("nodeType")),
    }
}
