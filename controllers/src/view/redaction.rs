//! Takes secrets out of a server's log.

use std::cmp::Reverse;

use serde_json::Value as Json;

const MASK: &str = "(secret)";
/// Of an S3 secret key. CubeFS logs those of any user, declared or not, so they are known by their shape.
const SECRET_KEY_LENGTH: usize = 32;

fn texts(secret: &Json) -> Vec<String> {
    match secret {
        Json::Array(items) => items.iter().flat_map(texts).collect(),
        Json::Object(fields) => fields.values().flat_map(texts).collect(),
        Json::String(text) => {
            let escaped = secret.to_string();
            text.lines().chain([escaped.trim_matches('"')]).map(|line| line.trim().into()).collect()
        }
        Json::Number(number) => vec![number.to_string()],
        Json::Bool(_) | Json::Null => Vec::new(),
    }
}

/// `secrets` are config values.
pub fn redact(log: &str, secrets: &[Json]) -> String {
    let mut known: Vec<_> = secrets.iter().flat_map(texts).filter(|text| !text.is_empty()).collect();
    known.sort_by_key(|text| Reverse(text.len()));
    let log = known.iter().fold(log.to_owned(), |log, secret| log.replace(secret, MASK));
    let is_gap = |letter: char| !letter.is_ascii_alphanumeric();
    let mask = |piece: &str| {
        let word = piece.trim_end_matches(is_gap);
        if word.len() == SECRET_KEY_LENGTH { piece.replacen(word, MASK, 1) } else { piece.into() }
    };
    log.split_inclusive(is_gap).map(mask).collect()
}
