//! Reads the config file as CubeFS does: a value of the wrong JSON type counts as absent.

use serde_json::{Map, Value};

use crate::log;

pub struct Config(Map<String, Value>);

impl Config {
    pub fn load(path: &str) -> Result<Self, String> {
        let problem =
            |error: &dyn std::fmt::Display| format!("error loading config {path}: {error}");
        let text = std::fs::read(path).map_err(|error| problem(&error))?;
        let keys = serde_json::from_slice(&text).map_err(|error| problem(&error))?;
        Ok(Self(keys))
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Empty for anything but a JSON string.
    pub fn string(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    /// A string that must not be empty.
    pub fn required(&self, key: &str) -> Result<&str, String> {
        match self.string(key) {
            "" => Err(format!("bad {key} config")),
            value => Ok(value),
        }
    }

    /// A number written as a string. Absent is fine, but a string that is no number is not.
    pub fn quoted_number(&self, key: &str) -> Result<Option<u64>, String> {
        match self.string(key) {
            "" => Ok(None),
            text => (text.parse().map(Some)).map_err(|_| format!("bad {key} config: {text:?}")),
        }
    }

    /// 0 for anything but an integer or a decimal string.
    pub fn integer(&self, key: &str) -> i64 {
        let number = self.0.get(key).and_then(Value::as_i64);
        number.or(self.string(key).parse().ok()).unwrap_or(0)
    }

    /// `default` only if the key is absent; any value but `true` and `"true"` is false.
    pub fn boolean(&self, key: &str, default: bool) -> bool {
        let is_true = |value: &Value| value == true || value == "true";
        self.0.get(key).map_or(default, is_true)
    }

    /// The one type whose mismatch is loud: the process ends like a Go panic.
    pub fn strings(&self, key: &str) -> Vec<String> {
        let Some(value) = self.0.get(key) else {
            return Vec::new();
        };
        serde_json::from_value(value.clone()).unwrap_or_else(|_| {
            log::output("panic: interface conversion: interface {} is not []interface {}");
            std::process::exit(2)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(value: &str) -> Config {
        Config(serde_json::from_str(&format!(r#"{{"key": {value}}}"#)).unwrap())
    }

    #[test]
    fn wrong_types_read_as_nothing() {
        assert_eq!(config(r#""17010""#).string("key"), "17010");
        assert_eq!(config("17010").string("key"), "");
        for (value, read) in [("7", 7), (r#""7""#, 7), ("1.0", 0), ("1e3", 0), ("true", 0)] {
            assert_eq!(config(value).integer("key"), read, "{value}");
        }
        for value in ["true", r#""true""#] {
            assert!(config(value).boolean("key", false), "{value}");
        }
        for value in ["1", r#""True""#, "null"] {
            assert!(!config(value).boolean("key", true), "{value}");
        }
        assert!(config("false").boolean("Key", true));
    }
}
