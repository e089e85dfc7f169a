//! How long a GPU ran at least one kernel.

use std::ops::Range;

/// Kernels are reported nearly in order, so only this many stretches of work are kept apart.
const RECENT: usize = 512;

#[derive(Default)]
pub struct Busy {
    /// In order, and not touching.
    recent: Vec<Range<u64>>,
    /// The time before this is settled.
    floor: u64,
    settled: u64,
}

impl Busy {
    pub fn add(&mut self, start: u64, end: u64) {
        let mut stretch = start.max(self.floor)..end;
        if stretch.is_empty() {
            return;
        }
        if self.recent.last().is_none_or(|last| last.end < stretch.start) {
            self.recent.push(stretch);
        } else {
            let first = self.recent.partition_point(|other| other.end < stretch.start);
            let after = self.recent.partition_point(|other| other.start <= stretch.end);
            for other in self.recent.drain(first..after) {
                stretch = stretch.start.min(other.start)..stretch.end.max(other.end);
            }
            self.recent.insert(first, stretch);
        }
        if self.recent.len() == 2 * RECENT {
            self.floor = self.recent[RECENT - 1].end;
            self.settled += self.recent.drain(..RECENT).map(|old| old.end - old.start).sum::<u64>();
        }
    }

    pub fn total(&self) -> u64 {
        self.settled + self.recent.iter().map(|stretch| stretch.end - stretch.start).sum::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_which_kernels_overlap_counts_once() {
        let mut busy = Busy::default();
        // Each round covers 0..30, 40..50 and 60..70, out of order.
        for base in (0..10_000).map(|round| round * 100) {
            for (start, end) in [(40, 50), (0, 10), (20, 30), (5, 25), (60, 70), (42, 44), (55, 55)] {
                busy.add(base + start, base + end);
            }
        }
        assert_eq!(busy.total(), 500_000);
        assert!(busy.recent.len() < 2 * RECENT);
    }
}
