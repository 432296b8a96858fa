//! Times of the week in which a queue's turns may begin.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::time::Timestamp;

const DAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];
const MINUTES_A_DAY: u64 = 24 * 60;
/// 1970 began on a Thursday.
const FIRST_WEEKDAY: u64 = 3;

/// Such as `Mon-Fri 22:00-04:00`, in UTC. The days are those on which it begins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    days: [bool; 7],
    /// In minutes.
    start: u64,
    length: u64,
}

fn day(name: &str) -> Option<usize> {
    let name = name.trim().to_lowercase();
    DAYS.iter()
        .position(|day| name.len() >= 3 && day.starts_with(&name))
}

fn minute(time: &str) -> Option<u64> {
    let (hours, minutes) = time.split_once(':')?;
    let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
    Some(u64::from(hours) * 60 + u64::from(minutes))
        .filter(|minute| minutes < 60 && *minute <= MINUTES_A_DAY)
}

impl FromStr for Window {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (named, hours) = text
            .trim()
            .rsplit_once(' ')
            .unwrap_or(("Mon-Sun", text.trim()));
        let mut days = [false; 7];
        for (first, last) in named
            .split(',')
            .map(|span| span.split_once('-').unwrap_or((span, span)))
        {
            let (first, last) = day(first).zip(day(last)).ok_or(())?;
            (0..=(last + 7 - first) % 7).for_each(|offset| days[(first + offset) % 7] = true);
        }
        let (start, end) = hours
            .split_once('-')
            .and_then(|(start, end)| minute(start).zip(minute(end)))
            .ok_or(())?;
        let length = if end > start {
            end - start
        } else {
            end + MINUTES_A_DAY - start
        };
        Ok(Self {
            days,
            start,
            length,
        })
    }
}

impl Window {
    /// `now` while it is open.
    pub fn opens(&self, now: Timestamp) -> Timestamp {
        let minute = now.0 / 60_000;
        let today = minute / MINUTES_A_DAY;
        let days = (today.saturating_sub(2)..today + 8)
            .filter(|day| self.days[((day + FIRST_WEEKDAY) % 7) as usize]);
        let start = days
            .map(|day| day * MINUTES_A_DAY + self.start)
            .find(|start| start + self.length > minute);
        start.map_or(now, |start| Timestamp(start * 60_000).max(now))
    }
}
