//! An S3 client that writes and checks for as long as a change takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use adm_rig::cubefs::Bucket;
use adm_rig::eventually;

use crate::cli::patience;

const PAUSE: Duration = Duration::from_millis(250);

pub struct Writer {
    bucket: Bucket,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<Tally>>,
}

#[derive(Default)]
struct Tally {
    acknowledged: Vec<u64>,
    refused: usize,
    /// The longest time without an acknowledged write, and when it ended.
    longest_gap: (Duration, Option<SystemTime>),
}

fn content(number: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(number);
    let mut bytes = vec![0; 300 << random.usize(..12)];
    random.fill(&mut bytes);
    bytes
}

/// An error may pass. Other bytes than were written never may.
fn check(bucket: &Bucket, number: u64) -> Result<(), String> {
    let read = bucket.get(&format!("busy-{number}"))?;
    assert!(
        read == content(number),
        "acknowledged object {number} has changed"
    );
    Ok(())
}

fn write_until(bucket: &Bucket, stop: &AtomicBool) -> Tally {
    let mut tally = Tally::default();
    let mut last = Instant::now();
    let mut random = fastrand::Rng::with_seed(1);
    for number in (0..).take_while(|_| !stop.load(Ordering::Relaxed)) {
        if let Err(refusal) = bucket.put(&format!("busy-{number}"), &content(number)) {
            if tally.refused == 0 {
                let now = humantime::format_rfc3339_seconds(SystemTime::now());
                println!("the first refused write, at {now}: {refusal}");
            }
            tally.refused += 1;
        } else {
            tally.acknowledged.push(number);
            tally.longest_gap = tally
                .longest_gap
                .max((last.elapsed(), SystemTime::now().into()));
            last = Instant::now();
        }
        random
            .choice(&tally.acknowledged)
            .map(|earlier| check(bucket, *earlier));
        thread::sleep(PAUSE);
    }
    tally
}

impl Writer {
    pub fn start(bucket: Bucket) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let (target, stopped) = (bucket.clone(), stop.clone());
        Self {
            bucket,
            stop,
            thread: Some(thread::spawn(move || write_until(&target, &stopped))),
        }
    }

    /// Stops, and reads back every object that was acknowledged.
    pub fn assert_nothing_lost(mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let Tally {
            acknowledged,
            refused,
            longest_gap: (gap, ended),
        } = self.thread.take().unwrap().join().unwrap();
        assert!(
            acknowledged.len() >= 3,
            "only {} writes were acknowledged",
            acknowledged.len()
        );
        for number in &acknowledged {
            eventually(&format!("acknowledged object {number}"), patience(), || {
                check(&self.bucket, *number)
            });
        }
        let ended = humantime::format_rfc3339_seconds(ended.unwrap());
        let test = thread::current().name().unwrap_or_default().to_owned();
        println!(
            "{test}: {} objects intact, {refused} writes refused, longest gap {gap:.1?} up to {ended}",
            acknowledged.len()
        );
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}
