//! A keyed work queue.
//!
//! A key has one slot, and of two requests the earlier due time wins. A key never runs twice at
//! once: requests during a run collapse into one later run. A running key holds up no other.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

pub struct Queue<K> {
    due: BTreeMap<K, Instant>,
    /// The keys of `due` that are not running, soonest first.
    waiting: BTreeSet<(Instant, K)>,
    running: BTreeSet<K>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self {
            due: BTreeMap::new(),
            waiting: BTreeSet::new(),
            running: BTreeSet::new(),
        }
    }
}

impl<K: Ord + Clone> Queue<K> {
    pub fn request(&mut self, key: K, at: Instant) {
        match self.due.get(&key) {
            Some(sooner) if *sooner <= at => return,
            Some(later) => drop(self.waiting.remove(&(*later, key.clone()))),
            None => {}
        }
        if !self.running.contains(&key) {
            self.waiting.insert((at, key.clone()));
        }
        self.due.insert(key, at);
    }

    /// Like `request`, but leaves alone a key that is running or waiting out a delay.
    pub fn ensure(&mut self, key: K, at: Instant) {
        if !self.due.contains_key(&key) && !self.running.contains(&key) {
            self.request(key, at);
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.waiting.first().map(|(at, _)| *at)
    }

    /// Takes the keys that are due. Each is running until it is passed to `finish`.
    pub fn take_due(&mut self, now: Instant) -> Vec<K> {
        let mut taken = Vec::new();
        while self.next_due().is_some_and(|at| at <= now)
            && let Some((_, key)) = self.waiting.pop_first()
        {
            self.due.remove(&key);
            self.running.insert(key.clone());
            taken.push(key);
        }
        taken
    }

    pub fn finish(&mut self, key: &K) {
        self.running.remove(key);
        self.waiting
            .extend(self.due.get(key).map(|at| (*at, key.clone())));
    }

    pub fn is_running(&self, key: &K) -> bool {
        self.running.contains(key)
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn running(&self) -> impl Iterator<Item = &K> {
        self.running.iter()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_key_has_one_slot_and_the_earlier_request_wins() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        for delay in [9, 1, 5] {
            queue.request("a", now + delay * SECOND);
        }
        assert_eq!(queue.next_due(), Some(now + SECOND));
        assert!(queue.take_due(now).is_empty());
        assert_eq!(queue.take_due(now + 10 * SECOND), ["a"]);
        queue.finish(&"a");
        assert_eq!(queue.next_due(), None);
    }

    #[test]
    fn requests_during_a_run_collapse_into_one_later_run_and_hold_up_no_other_key() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.request("a", now);
        assert_eq!(queue.take_due(now), ["a"]);
        for key in ["a", "a", "b"] {
            queue.request(key, now);
        }
        assert_eq!(queue.take_due(now), ["b"]);
        queue.finish(&"a");
        assert_eq!(queue.take_due(now), ["a"]);
        queue.finish(&"a");
        assert!(queue.take_due(now).is_empty());
    }

    #[test]
    fn ensuring_a_key_neither_cuts_its_backoff_short_nor_repeats_its_run() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.request("retry", now + SECOND);
        queue.ensure("retry", now);
        queue.ensure("new", now);
        assert_eq!(queue.take_due(now), ["new"]);
        queue.ensure("new", now);
        queue.finish(&"new");
        assert_eq!(queue.take_due(now + SECOND), ["retry"]);
    }
}
