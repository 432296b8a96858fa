//! Shows long work: a live bar on a terminal, plain lines in a pipe.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use adm_controllers::model::block::Reason;
use adm_controllers::model::event::Event;
use adm_controllers::report::status::Status;
use indicatif::{ProgressBar, ProgressStyle};
use tracing::{info, warn};

use super::output::note;
use super::{events, log};
use crate::clock::rfc3339;

const BETWEEN_PLAIN_LINES: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Progress {
    bar: Option<ProgressBar>,
    last_line: Option<(Instant, String)>,
}

impl Progress {
    /// A line that stays.
    pub fn line(&self, text: impl std::fmt::Display) {
        match &self.bar {
            Some(bar) => bar.suspend(|| note(text)),
            None => note(text),
        }
    }

    pub fn event(&self, event: &Event) {
        let time = rfc3339(event.at);
        let subject = &event.subject;
        let reason = &event.reason;
        if !log::is_json() {
            self.line(events::line(event));
        } else if event.warning {
            warn!(%time, %subject, %reason, "{}", event.message);
        } else {
            info!(%time, %subject, %reason, "{}", event.message);
        }
    }

    /// What is going on now; it replaces what went before.
    pub fn show(&mut self, text: String) {
        if crate::ssh::is_asking() {
            self.clear();
        } else if io::stderr().is_terminal() && !log::is_json() {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
                let bar = ProgressBar::new_spinner()
                    .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
                bar.enable_steady_tick(Duration::from_millis(120));
                bar
            });
            bar.set_message(text);
        } else if self
            .last_line
            .as_ref()
            .is_none_or(|(at, last)| *last != text && at.elapsed() >= BETWEEN_PLAIN_LINES)
        {
            note(&text);
            self.last_line = Some((Instant::now(), text));
        }
    }

    pub fn show_status(&mut self, status: &Status) {
        let ready = status
            .instances
            .iter()
            .filter(|instance| instance.ready)
            .count();
        match status.summary() {
            Some(_) if status.ready => self.clear(),
            Some(summary) if summary.reason == Reason::Checking => {}
            Some(summary) => self.show(format!(
                "{ready}/{} ready; {}",
                status.instances.len(),
                summary.message
            )),
            None => self.clear(),
        }
    }

    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
