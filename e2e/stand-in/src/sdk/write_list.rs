//! The partitions that a client believes it can write to.

use std::collections::BTreeSet;

#[derive(Default)]
pub struct WriteList(BTreeSet<u64>);

impl WriteList {
    /// Ignores an empty list, and makes a short one up to two thirds of the old size with old partitions.
    pub fn refresh(&mut self, mut writable: BTreeSet<u64>) {
        if writable.is_empty() {
            return;
        }
        let shortfall = (self.0.len() * 2 / 3).saturating_sub(writable.len());
        let kept = fastrand::choose_multiple(self.0.difference(&writable).copied(), shortfall);
        writable.extend(kept);
        self.0 = writable;
    }

    /// Until the next refresh. The last one stays.
    pub fn remove(&mut self, id: u64) {
        if self.0.len() > 1 {
            self.0.remove(&id);
        }
    }

    pub fn contains(&self, id: u64) -> bool {
        self.0.contains(&id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refresh_takes_away_at_most_a_third() {
        let mut list = WriteList((1..=39).collect());
        let sizes = [(); 5].map(|()| {
            list.refresh((36..=45).collect());
            assert!((36..=45).all(|id| list.contains(id)));
            list.0.len()
        });
        assert_eq!(sizes, [26, 17, 11, 10, 10]);
    }

    #[test]
    fn neither_a_refresh_nor_failures_empty_it() {
        let mut list = WriteList((1..=3).collect());
        list.refresh(BTreeSet::new());
        assert_eq!(list.0.len(), 3);
        (1..=3).for_each(|id| list.remove(id));
        assert_eq!(list.0, BTreeSet::from([3]));
    }
}
