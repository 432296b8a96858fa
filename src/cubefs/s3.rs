//! Signed requests to a gateway.

use std::iter;

use adm_controllers::model::instance::Instance;
use bytes::Bytes;
use hyper::{Method, Response};

use super::{Error, Keys};

/// Long enough for clocks that differ.
const VALID_SECONDS: u64 = 900;

#[derive(Clone, Debug)]
pub enum S3Call {
    ListBuckets,
    /// Each names `BUCKET/KEY`.
    Put(String, Bytes),
    Get(String),
    Delete(String),
}

/// The method, the signed path and the body.
pub fn request(
    gateway: &Instance,
    keys: &Keys,
    call: S3Call,
) -> Result<(Method, String, Bytes), Error> {
    let (method, signed_as, path, body) = match call {
        S3Call::ListBuckets => (
            Method::GET,
            rusty_s3::Method::Get,
            String::new(),
            Bytes::new(),
        ),
        S3Call::Put(path, body) => (Method::PUT, rusty_s3::Method::Put, path, body),
        S3Call::Get(path) => (Method::GET, rusty_s3::Method::Get, path, Bytes::new()),
        S3Call::Delete(path) => (Method::DELETE, rusty_s3::Method::Delete, path, Bytes::new()),
    };
    let url = format!("http://{}/{path}", gateway.probe_address()).parse();
    let url = url.map_err(|cause: url::ParseError| Error::Unreachable(cause.to_string()))?;
    let (
        now,
        Keys {
            access_key,
            secret_key,
        },
        region,
    ) = (jiff::Timestamp::now(), keys, gateway.cluster.as_str());
    let url = rusty_s3::signing::sign(
        &now,
        signed_as,
        url,
        access_key,
        secret_key,
        None,
        region,
        VALID_SECONDS,
        iter::empty(),
        iter::empty(),
    );
    Ok((method, url[url::Position::BeforePath..].into(), body))
}

pub fn unwrap(reply: Response<Bytes>) -> Result<Bytes, Error> {
    if reply.status().is_success() {
        return Ok(reply.into_body());
    }
    let text = String::from_utf8_lossy(reply.body());
    let code = text
        .split_once("<Code>")
        .and_then(|(_, rest)| rest.split_once('<'))
        .map_or("", |(code, _)| code);
    Err(Error::Http {
        status: reply.status().as_u16(),
        body: code.chars().take(100).collect(),
    })
}
