//! How far a node's clock is from ours.
//!
//! A node reads its clock after we sent a ping and before we got the answer. So each answer bounds the offset from
//! both sides, however uneven the two ways are.

use rocinject_profile::model::ClockOffset;

/// How many answers come before the start.
const SAMPLES: u32 = 16;

#[derive(Default)]
pub struct Clock {
    samples: u32,
    /// The offset is at least the first and at most the second.
    bounds: Option<[i64; 2]>,
    /// It no longer changes once it is in use, so that the trace is not torn.
    fixed: Option<i64>,
    /// In nanoseconds, like the offset.
    error: u64,
}

impl Clock {
    pub fn add(&mut self, sent: u64, theirs: u64, received: u64) {
        let [low, high] = [received, sent].map(|ours| theirs.wrapping_sub(ours) as i64);
        self.samples = self.samples.saturating_add(1);
        if let Some(offset) = self.fixed {
            // A clock that drifts or is set shows as an answer that the offset does not fit.
            self.error = self.error.max(offset.abs_diff(offset.max(low).min(high)));
            return;
        }
        let narrowed = self.bounds.map(|[least, most]| [least.max(low), most.min(high)]);
        let [low, high] = narrowed.filter(|[low, high]| low <= high).unwrap_or([low, high]);
        self.bounds = Some([low, high]);
        self.error = high.abs_diff(low).div_ceil(2);
    }

    pub fn is_measured(&self) -> bool {
        self.samples >= SAMPLES
    }

    /// From the first call on, only the error changes.
    pub fn fix(&mut self) -> ClockOffset {
        let ahead = *self.fixed.get_or_insert(self.bounds.map_or(0, |[low, high]| low.midpoint(high)));
        ClockOffset { ahead, error: self.error }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_of_each_direction_counts_and_a_later_jump_widens_the_error() {
        let mut clock = Clock::default();
        // The node is 5000 behind. One answer went out fast, and one came back fast.
        clock.add(10_000, 5010, 10_900);
        clock.add(20_000, 15_700, 20_730);
        assert_eq!(clock.fix(), ClockOffset { ahead: -5010, error: 20 });
        clock.add(30_000, 25_400, 31_000);
        assert_eq!(clock.error, 20);
        clock.add(40_000, 35_600, 40_100);
        assert_eq!(clock.fix(), ClockOffset { ahead: -5010, error: 510 });
    }
}
