//! Sorting with one copy of the code.
//!
//! The standard library makes a copy for each element type and comparison, and each takes about 5 KiB of the
//! binary. Only the timeline sorts often enough to need its own.

use std::cmp::Ordering;

/// Stable sorts, like the slice methods of nearly the same names.
pub trait Order<T> {
    fn order_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.order_by(|left, right| key(left).cmp(&key(right)));
    }

    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        for (left, right) in swaps(self.len(), &mut |left, right| compare(&self[left], &self[right])) {
            self.swap(left, right);
        }
    }
}

/// The swaps that put so many elements in order.
#[inline(never)]
fn swaps(count: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut sources: Vec<usize> = (0..count).collect();
    sources.sort_by(|&left, &right| compare(left, right));
    let mut swaps = Vec::new();
    for first in 0..count {
        // Each swap settles one place of a cycle, and carries the cycle's first element on to the next.
        let mut place = first;
        loop {
            let source = std::mem::replace(&mut sources[place], place);
            if source == first {
                break;
            }
            swaps.push((place, source));
            place = source;
        }
    }
    swaps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_stable_sort() {
        for count in 0..60u32 {
            let mut ours: Vec<_> = (0..count).map(|index| (index.pow(3) * 7 % 11, index)).collect();
            let mut expected = ours.clone();
            expected.sort_by_key(|pair| pair.0);
            ours.order_by_key(|pair| pair.0);
            assert_eq!(ours, expected);
        }
    }
}
