//! Requests and responses.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub struct Request {
    pub method: String,
    /// Path and query, as sent.
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub source: IpAddr,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn query(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.target.split_once('?').unwrap_or_default().1.as_bytes())
    }

    /// Empty if the query lacks it.
    pub fn param(&self, name: &str) -> String {
        self.query()
            .find(|(key, _)| key == name)
            .unwrap_or_default()
            .1
            .into_owned()
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Serves one [`super::call`].
    pub fn answer<Q: DeserializeOwned, A: Serialize>(
        &self,
        handle: impl FnOnce(Q) -> Result<A, String>,
    ) -> Response {
        let question = serde_json::from_slice(&self.body).map_err(|error| error.to_string());
        match question.and_then(handle) {
            Ok(answer) => Response::json(&answer),
            Err(problem) => Response::text(500, &problem),
        }
    }
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, content_type: &str, body: Vec<u8>) -> Self {
        Self {
            status,
            headers: vec![("Content-Type", content_type.to_owned())],
            body,
        }
    }

    pub fn text(status: u16, line: &str) -> Self {
        let body = format!("{line}\n").into_bytes();
        Self::new(status, "text/plain; charset=utf-8", body)
    }

    pub fn xml(status: u16, root: &str) -> Self {
        Self::new(
            status,
            "application/xml",
            format!(r#"<?xml version="1.0" encoding="UTF-8"?>{root}"#).into_bytes(),
        )
    }

    pub fn not_found() -> Self {
        Self::text(404, "404 page not found")
    }

    pub fn json(value: &impl Serialize) -> Self {
        let body = serde_json::to_vec(value).expect("plain data");
        Self::new(200, "application/json", body)
    }

    /// CubeFS's wrapper round every reply, compact and in its order of keys.
    pub fn envelope(code: u32, msg: &str, data: Value) -> Self {
        #[derive(Serialize)]
        struct Envelope<'a> {
            code: u32,
            msg: &'a str,
            data: Value,
        }
        Self::json(&Envelope { code, msg, data })
    }

    /// The JSON body of a success; the text of anything else is the error.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        match self.status {
            200 => serde_json::from_slice(&self.body).map_err(|error| error.to_string()),
            _ => Err(String::from_utf8_lossy(&self.body).trim().to_owned()),
        }
    }
}
