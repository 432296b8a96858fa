//! Where a request comes from, as far as its connection and a browser's own headers tell.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::header::{FORWARDED, HOST, ORIGIN};
use hyper::http::uri::Authority;

use super::listener::Peer;

/// Whether a page of another site has had a browser send it. Other programs send neither header.
pub fn is_cross_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    match (text("sec-fetch-site"), text(ORIGIN.as_str())) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin
            .split_once("://")
            .is_none_or(|(_, place)| Some(place) != text(HOST.as_str())),
        (None, None) => false,
    }
}

/// Whether it began on this machine. A site whose name resolves to loopback does not count, nor does a proxy's client.
pub fn is_local(peer: Peer, headers: &HeaderMap) -> bool {
    let host = headers
        .get(HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_literal =
        |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    matches!(peer, Peer::Address(address) if address.is_loopback())
        && host.is_some_and(|host| is_literal(host.host()))
        && ![FORWARDED.as_str(), "x-forwarded-for"]
            .into_iter()
            .any(|name| headers.contains_key(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect()
    }

    #[test]
    fn a_browser_without_fetch_metadata_is_judged_by_its_origin() {
        let from =
            |origin| is_cross_site(&headers(&[("host", "127.0.0.1:80"), ("origin", origin)]));
        assert_eq!(
            ["http://127.0.0.1:80", "http://127.0.0.1:81", "null"].map(from),
            [false, true, true]
        );
        assert!(
            is_cross_site(&headers(&[("sec-fetch-site", "same-site")]))
                && !is_cross_site(&headers(&[]))
        );
    }

    #[test]
    fn only_a_direct_call_on_loopback_is_local() {
        let [near, far] = ["127.0.0.1", "203.0.113.1"].map(|ip| Peer::Address(ip.parse().unwrap()));
        let named = |host| is_local(near, &headers(&[("host", host)]));
        assert_eq!(
            ["localhost:9", "[::1]:9", "rebound.example:9"].map(named),
            [true, true, false]
        );
        assert!(!is_local(far, &headers(&[("host", "localhost")])));
        assert!(!is_local(
            near,
            &headers(&[("host", "localhost"), ("x-forwarded-for", "203.0.113.1")])
        ));
    }
}
