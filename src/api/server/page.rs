//! The files of the web page. They say nothing of any cluster, so they need no login.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use hyper::http::request::Parts;
use hyper::{Method, Response};

/// Only these files may run, no text can become markup, and no other site may frame the page.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($kind:literal: [$($name:literal),*],)*) => {
        &[$($(($name, $kind, include_str!(concat!("../../web/", $name))),)*)*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/html; charset=utf-8": ["index.html"],
    "text/css; charset=utf-8": ["style.css"],
    "image/svg+xml": ["icon.svg"],
    "text/javascript; charset=utf-8": [
        "api.js", "change.js", "cluster.js", "dom.js", "events.js", "feed.js", "frame.js", "graph.js", "instance.js",
        "main.js", "operations.js", "parts.js", "state.js", "topology.js"
    ],
};

/// `None` unless the request is for one of the files.
pub fn serve(head: &Parts) -> Option<Response<Full<Bytes>>> {
    let wanted = match head.uri.path() {
        "/" => "index.html",
        path => path.strip_prefix("/web/")?,
    };
    let is_read = matches!(head.method, Method::GET | Method::HEAD);
    let (_, kind, text) = FILES.iter().find(|(name, ..)| is_read && *name == wanted)?;
    let response = Response::builder()
        .header(CONTENT_TYPE, *kind)
        .header(CONTENT_SECURITY_POLICY, POLICY)
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(REFERRER_POLICY, "no-referrer")
        .header(CACHE_CONTROL, "no-cache");
    response.body(Full::from(*text)).ok()
}
