//! Takes secrets out of text that is to leave the operator's machine.

use std::collections::BTreeSet;

use crate::spec::manifest::{self, Files, KEY_LENGTHS};

const MASK: &str = "(secret)";

#[derive(Default)]
pub struct Redaction(BTreeSet<String>);

impl Redaction {
    /// Knows the fingerprints in `files`, from which a weak secret could be guessed.
    pub fn of(files: &Files) -> Self {
        Self(
            manifest::fingerprints(files)
                .map(|print| print.to_string())
                .collect(),
        )
    }

    /// Takes a secret as JSON, and knows it both as that and as the plain value.
    pub fn add(&mut self, json: &str) {
        let plain = serde_json::from_str(json).unwrap_or(json.to_owned());
        self.0.extend(
            [plain, json.trim_matches('"').to_owned()]
                .into_iter()
                .filter(|text| !text.is_empty()),
        );
    }

    pub fn apply(&self, text: &str) -> String {
        let mut secrets: Vec<_> = self.0.iter().collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets
            .into_iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    /// Servers also log the keys of users whom adm does not know, so every word of a key's shape goes too.
    pub fn apply_to_log(&self, text: &str) -> String {
        let [(_, access), (_, secret)] = KEY_LENGTHS;
        // Sixteen letters without a digit are mostly the name of a function.
        let is_key = |word: &str| {
            word.len() == secret
                || word.len() == access && word.contains(|it: char| it.is_ascii_digit())
        };
        let mask =
            |piece: &str| match piece.trim_end_matches(|it: char| !it.is_ascii_alphanumeric()) {
                word if is_key(word) => piece.replacen(word, MASK, 1),
                _ => piece.to_owned(),
            };
        self.apply(text)
            .split_inclusive(|it: char| !it.is_ascii_alphanumeric())
            .map(mask)
            .collect()
    }
}

#[test]
fn a_secret_goes_in_each_form_and_a_log_loses_what_looks_like_a_key() {
    let mut redaction = Redaction::default();
    [r#""a\"b""#, r#""a\"b and more""#, r#""""#]
        .into_iter()
        .for_each(|json| redaction.add(json));
    assert_eq!(
        redaction.apply(r#"a"b and more, "a\"b""#),
        r#"(secret), "(secret)""#
    );
    let line = "[RestorePartition] ada_Key0123456789abc_SecretSecretSecretSecretSecretSe é\n";
    assert_eq!(
        redaction.apply_to_log(line),
        "[RestorePartition] ada_(secret)_(secret) é\n"
    );
}
