//! The arithmetic of Hadoop's schedulers, on plain numbers.

use std::cmp::Ordering;

use crate::state::queues::memory::OVERLOOKED;

/// One of several that divide a number of slots.
#[derive(Clone, Copy, Debug)]
pub struct Sharer {
    pub weight: f64,
    pub min: u64,
    pub max: Option<u64>,
    pub is_active: bool,
}

impl Sharer {
    fn fixed_share(&self) -> Option<u64> {
        if self.max == Some(0) || !self.is_active {
            Some(0)
        } else {
            (self.weight <= 0.0).then_some(self.min)
        }
    }

    fn share_at(&self, ratio: f64) -> u64 {
        self.fixed_share().unwrap_or(
            ((self.weight * ratio) as u64)
                .max(self.min)
                .min(self.max.unwrap_or(u64::MAX)),
        )
    }
}

/// Shares are whole and minimums are never cut, so they can add up to more than `total`.
pub fn fair_shares(total: u64, sharers: &[Sharer]) -> Vec<u64> {
    let sum = |ratio| {
        sharers
            .iter()
            .map(|sharer| sharer.share_at(ratio))
            .fold(0, u64::saturating_add)
    };
    let target = total.min(sum(f64::MAX));
    let (mut low, mut high) = (0.0, 1.0);
    while sum(high) < target {
        high *= 2.0;
    }
    for _ in 0..64 {
        let middle = f64::midpoint(low, high);
        if sum(middle) < target {
            low = middle
        } else {
            high = middle
        }
    }
    sharers.iter().map(|sharer| sharer.share_at(high)).collect()
}

/// One of several that want the next slot. The least goes first.
#[derive(Clone, Debug)]
pub struct Contender<Name> {
    pub used: u64,
    /// Includes `used`.
    pub demand: u64,
    pub min: u64,
    pub weight: f64,
    /// The turns that it is owed. With few slots, equal use is the rule, and this decides.
    pub credit: f64,
    pub start: u64,
    pub name: Name,
}

impl<Name: Ord> Contender<Name> {
    pub(crate) fn is_overlooked(&self) -> bool {
        self.used == 0 && self.credit >= OVERLOOKED
    }

    fn class_and_load(&self) -> (u8, f64) {
        let (used, floor) = (self.used as f64, self.min.min(self.demand));
        match self {
            Self { demand: 0, .. } => (4, 0.0),
            _ if self.is_overlooked() => (0, 0.0),
            _ if self.used < floor => (1, used / floor as f64),
            _ if self.weight > 0.0 => (2, used / self.weight),
            _ => (3, used),
        }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let ((class, load), (other_class, other_load)) =
            (self.class_and_load(), other.class_and_load());
        (class.cmp(&other_class).then(load.total_cmp(&other_load)))
            .then(other.credit.total_cmp(&self.credit))
            .then_with(|| (self.start, &self.name).cmp(&(other.start, &other.name)))
    }
}

/// A user who holds this many of a queue's slots goes after its other users.
pub fn user_limit(capacity: u64, queue_used: u64, users: u64, percent: u64) -> u64 {
    let base = if queue_used < capacity {
        capacity
    } else {
        queue_used + 1
    };
    base.div_ceil(users.max(1))
        .max((base * percent).div_ceil(100))
}
