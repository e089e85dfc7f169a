//! Joining one thread's stack samples into nested slices, which a viewer shows as a flame chart.

use crate::model::Frame;

/// How long a sample stands for when no other follows it soon, in nanoseconds.
const PERIOD: u64 = 10_000_000;
/// Nothing is claimed about a longer gap between two samples.
const MAX_GAP: u64 = 10 * PERIOD;

pub struct Slice {
    pub frame: Frame,
    pub start: u64,
    pub end: u64,
}

#[derive(Default)]
pub struct Flame {
    /// The outermost first.
    open: Vec<Slice>,
    latest: u64,
}

impl Flame {
    /// Takes the frames of a sample, the innermost first, and returns the slices that end with it.
    pub fn advance(&mut self, time: u64, frames: &[Frame]) -> Vec<Slice> {
        let time = time.max(self.latest);
        let ended = if time - self.latest > MAX_GAP {
            self.finish(u64::MAX)
        } else {
            let shared = self.open.iter().zip(frames.iter().rev()).take_while(|(open, new)| open.frame == **new);
            self.close(shared.count(), time)
        };
        for (depth, frame) in frames.iter().rev().enumerate().skip(self.open.len()) {
            // A nanosecond for each level tells a viewer which of two slices is the outer one.
            let start = time.saturating_add(depth as u64);
            self.open.push(Slice { frame: frame.clone(), start, end: start });
        }
        self.latest = time;
        ended
    }

    /// Ends every slice, at `limit` if that is sooner than the next sample was due.
    pub fn finish(&mut self, limit: u64) -> Vec<Slice> {
        self.close(0, self.latest.saturating_add(PERIOD).min(limit))
    }

    fn close(&mut self, depth: usize, end: u64) -> Vec<Slice> {
        self.open.drain(depth..).filter(|slice| slice.start < end).map(|slice| Slice { end, ..slice }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_callers_stay_open_and_a_gap_ends_everything() {
        let frame = |function: &str| Frame { function: function.into(), file: "a.py".into(), line: 1 };
        let mut flame = Flame::default();
        let mut slices = Vec::new();
        for (periods, inner) in [(100, "load"), (101, "load"), (102, "step"), (200, "step")] {
            slices.extend(flame.advance(periods * PERIOD, &[frame(inner), frame("main")]));
        }
        slices.extend(flame.finish(200 * PERIOD + 5));
        let shown: Vec<_> =
            slices.iter().map(|slice| (slice.frame.function.as_str(), slice.end - slice.start)).collect();
        assert_eq!(
            shown,
            [("load", 2 * PERIOD - 1), ("main", 3 * PERIOD), ("step", PERIOD - 1), ("main", 5), ("step", 4)]
        );
    }
}
