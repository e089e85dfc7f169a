//! What a running sum was at earlier times.

const MAX_POINTS: usize = 1024;

/// Keeps evenly spaced points, and every other one of them when there are too many.
#[derive(Default)]
pub struct History<T> {
    points: Vec<(u64, T)>,
    /// How many are passed over between two points.
    spacing: u64,
    to_pass: u64,
}

impl<T: Copy> History<T> {
    /// Times must not go back.
    #[inline]
    pub fn note(&mut self, time: u64, sum: T) {
        if self.to_pass > 0 {
            self.to_pass -= 1;
            return;
        }
        if self.points.len() == MAX_POINTS {
            let mut is_kept = false;
            self.points.retain(|_| {
                is_kept = !is_kept;
                is_kept
            });
            self.spacing = 2 * self.spacing + 1;
        }
        self.points.push((time, sum));
        self.to_pass = self.spacing;
    }

    fn position(&self, time: u64) -> usize {
        self.points.partition_point(|&(noted, _)| noted < time)
    }

    /// The first point at or after `time`.
    pub fn since(&self, time: u64) -> Option<(u64, T)> {
        self.points.get(self.position(time)).copied()
    }

    /// Forgets the points after the one that [`Self::since`] gives.
    pub fn rewind(&mut self, time: u64) {
        self.points.truncate(self.position(time) + 1);
    }
}
