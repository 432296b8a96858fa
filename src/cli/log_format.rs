//! The form of what an operator writes to stderr.

use std::sync::OnceLock;

use adm_controllers::model::event::Event;
use clap::ValueEnum;
use serde_json::json;

use crate::clock::{Clock, SystemClock, rfc3339};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

static CHOSEN: OnceLock<LogFormat> = OnceLock::new();

impl LogFormat {
    /// For the rest of the process, down to its last error.
    pub fn choose(self) {
        CHOSEN.get_or_init(|| self);
    }
}

pub fn is_json() -> bool {
    CHOSEN.get() == Some(&LogFormat::Json)
}

pub fn remark(text: &str) -> String {
    let levelled = ["error", "warning"]
        .into_iter()
        .find_map(|it| Some((it, text.strip_prefix(it)?.strip_prefix(": ")?)));
    let (level, message) = levelled.unwrap_or(("info", text));
    json!({ "time": rfc3339(SystemClock.now()), "level": level, "message": message }).to_string()
}

pub fn event(
    Event {
        at,
        warning,
        subject,
        reason,
        message,
        ..
    }: &Event,
) -> String {
    let level = if *warning { "warning" } else { "info" };
    json!({ "time": rfc3339(*at), "level": level, "subject": subject, "reason": reason, "message": message })
        .to_string()
}
