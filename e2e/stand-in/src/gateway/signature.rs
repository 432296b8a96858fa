//! AWS Signature Version 4, in the `Authorization` header or in the query.
//!
//! Like CubeFS it takes any region, and does not compare a claimed payload hash with the body.

use std::time::{Duration, SystemTime};

use hmac::{Hmac, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::errors::{
    BAD_HEADER, BAD_PARAMETER, BAD_QUERY, EXPIRED, S3Error, SKEWED, UNSUPPORTED, WRONG_SIGNATURE,
};
use crate::http::Request;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const MAX_SKEW: Duration = Duration::from_secs(15 * 60);
const MAX_LIFE_SECONDS: u64 = 7 * 24 * 3600;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub struct Signature {
    pub access_key: String,
    /// Date, region, service and `aws4_request`, joined by slashes.
    scope: String,
    signed_headers: String,
    value: String,
    timestamp: String,
    time: SystemTime,
    /// Only a presigned URL has one.
    life: Option<Duration>,
}

impl Signature {
    /// `None` for an anonymous request.
    pub fn of(request: &Request) -> Result<Option<Self>, S3Error> {
        let header = request.header("authorization");
        let ([credential, signed_headers, value, timestamp], life) =
            if let Some(rest) = header.strip_prefix(ALGORITHM) {
                let field = |name| {
                    rest.split(',')
                        .find_map(|field| field.trim().strip_prefix(name))
                        .unwrap_or_default()
                };
                let fields = [
                    field("Credential="),
                    field("SignedHeaders="),
                    field("Signature="),
                ];
                let fields = [
                    fields[0],
                    fields[1],
                    fields[2],
                    request.header("x-amz-date"),
                ];
                if fields.contains(&"") {
                    return Err(BAD_HEADER);
                }
                (fields.map(str::to_owned), None)
            } else if header.starts_with("AWS ") || !request.param("AWSAccessKeyId").is_empty() {
                return Err(UNSUPPORTED);
            } else if !header.is_empty() {
                return Err(BAD_HEADER);
            } else if !request.param("X-Amz-Signature").is_empty() {
                let param = |name| request.param(&format!("X-Amz-{name}"));
                let fields = ["Credential", "SignedHeaders", "Signature", "Date"].map(param);
                let life = param("Expires").parse().unwrap_or(0);
                if param("Algorithm") != ALGORITHM || fields.contains(&String::new()) {
                    return Err(BAD_QUERY);
                }
                (
                    fields,
                    Some(
                        (1..=MAX_LIFE_SECONDS)
                            .contains(&life)
                            .then(|| Duration::from_secs(life))
                            .ok_or(BAD_QUERY)?,
                    ),
                )
            } else {
                return Ok(None);
            };
        let parts = credential
            .split_once('/')
            .filter(|(_, scope)| scope.split('/').count() == 4);
        let ((access_key, scope), time) = parts.zip(parse_time(&timestamp)).ok_or(BAD_PARAMETER)?;
        let (access_key, scope) = (access_key.to_owned(), scope.to_owned());
        Ok(Some(Self {
            access_key,
            scope,
            signed_headers,
            value,
            timestamp,
            time,
            life,
        }))
    }

    pub fn check(
        &self,
        request: &Request,
        secret_key: &str,
        now: SystemTime,
    ) -> Result<(), S3Error> {
        if self.time > now + MAX_SKEW || self.time + self.life.unwrap_or(MAX_SKEW) < now {
            return Err(if self.life.is_some() { EXPIRED } else { SKEWED });
        }
        let digest = Sha256::digest(self.canonical(request));
        let text = format!(
            "{ALGORITHM}\n{}\n{}\n{digest:x}",
            self.timestamp, self.scope
        );
        let sign = |key: Vec<u8>, text: &str| {
            let mac = Hmac::<Sha256>::new_from_slice(&key).expect("any length will do");
            mac.chain_update(text).finalize().into_bytes().to_vec()
        };
        let expected = self
            .scope
            .split('/')
            .chain([&*text])
            .fold(format!("AWS4{secret_key}").into_bytes(), sign);
        let expected: String = expected.iter().map(|byte| format!("{byte:02x}")).collect();
        (expected == self.value)
            .then_some(())
            .ok_or(WRONG_SIGNATURE)
    }

    fn canonical(&self, request: &Request) -> String {
        let mut query: Vec<_> = request
            .query()
            .filter(|(key, _)| key != "X-Amz-Signature")
            .collect();
        query.sort();
        let encode = |text| utf8_percent_encode(text, RESERVED);
        let query: Vec<_> = query
            .iter()
            .map(|(key, value)| format!("{}={}", encode(key), encode(value)))
            .collect();
        let line = |name| {
            format!(
                "{name}:{}\n",
                Vec::from_iter(request.header(name).split_whitespace()).join(" ")
            )
        };
        let headers: String = self.signed_headers.split(';').map(line).collect();
        let payload = match request.header("x-amz-content-sha256") {
            "" if self.life.is_some() => "UNSIGNED-PAYLOAD".to_owned(),
            "" => format!("{:x}", Sha256::digest(&request.body)),
            claimed => claimed.to_owned(),
        };
        [
            &request.method,
            request.path(),
            &query.join("&"),
            &headers,
            &self.signed_headers,
            &payload,
        ]
        .join("\n")
    }
}

/// From the form `20130524T000000Z`.
fn parse_time(text: &str) -> Option<SystemTime> {
    let date_and_hour = [text.get(..4)?, text.get(4..6)?, text.get(6..11)?].join("-");
    humantime::parse_rfc3339(&[&date_and_hour, text.get(11..13)?, text.get(13..)?].join(":")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_presigned_example_of_aws_holds_for_a_day() {
        let target = "/test.txt?X-Amz-Algorithm=AWS4-HMAC-SHA256\
            &X-Amz-Credential=AKIAIOSFODNN7EXAMPLE%2F20130524%2Fus-east-1%2Fs3%2Faws4_request\
            &X-Amz-Date=20130524T000000Z&X-Amz-Expires=86400&X-Amz-SignedHeaders=host\
            &X-Amz-Signature=aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404";
        let request = Request {
            method: "GET".to_owned(),
            target: target.to_owned(),
            headers: [(
                "host".to_owned(),
                "examplebucket.s3.amazonaws.com".to_owned(),
            )]
            .into(),
            body: Vec::new(),
            source: [127, 0, 0, 1].into(),
        };
        let signature = Signature::of(&request).unwrap().unwrap();
        let check = |secret, now| signature.check(&request, secret, parse_time(now).unwrap());
        let secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY";
        assert_eq!(check(secret, "20130524T235959Z"), Ok(()));
        assert_eq!(check(secret, "20130525T000001Z"), Err(EXPIRED));
        assert_eq!(check("other", "20130524T000000Z"), Err(WRONG_SIGNATURE));
    }
}
