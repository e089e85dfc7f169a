//! Quantiles in bounded memory.

use serde::{Deserialize, Serialize};

use crate::math::{scale, sum};
use crate::order::Order;

const MAX_BUCKETS: usize = 256;
/// Hints are worth their memory once a bucket holds so many values.
const HINTED_FROM: u32 = 8;
/// How many leading bits of a value a bucket keeps: every nanosecond up to 134 ms.
const PACKED_BITS: u32 = 27;

/// A job has thousands of histograms, so their values are packed in a way that keeps their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Bucket {
    low: u32,
    high: u32,
    count: u32,
}

#[inline]
fn pack(value: u64) -> u32 {
    bucket_number(value, PACKED_BITS)
}

#[inline]
fn unpack(packed: u32) -> u64 {
    let dropped = (packed >> (PACKED_BITS - 1)).saturating_sub(1);
    u64::from(packed - (dropped << (PACKED_BITS - 1))) << dropped
}

impl Bucket {
    #[inline]
    fn absorb(&mut self, other: Self) {
        self.low = self.low.min(other.low);
        self.high = self.high.max(other.high);
        self.count = self.count.saturating_add(other.count);
    }
}

/// A histogram whose buckets hold the values that agree in their leading bits. It keeps as many bits as fit, so it is
/// exact for few distinct values, and the same whatever their order.
#[derive(Debug, Clone, Eq, Serialize, Deserialize)]
pub struct Durations {
    /// In ascending order.
    buckets: Vec<Bucket>,
    bits: u32,
    /// Where the bucket of a value may be, by the value's last kept bits. A search takes ten times as long.
    #[serde(skip)]
    hints: Option<Box<[u8; MAX_BUCKETS]>>,
}

impl PartialEq for Durations {
    fn eq(&self, other: &Self) -> bool {
        self.buckets == other.buckets && self.bits == other.bits
    }
}

impl Default for Durations {
    fn default() -> Self {
        Self { buckets: Vec::new(), bits: PACKED_BITS, hints: None }
    }
}

/// The number of the bucket that `value` is in. Neighbours have consecutive numbers.
#[inline]
fn bucket_number(value: u64, bits: u32) -> u32 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(bits.max(1));
    (dropped << (bits.max(1) - 1)) + (value >> dropped) as u32
}

impl Durations {
    #[inline]
    pub fn add(&mut self, value: u64) {
        let (packed, number) = (pack(value), bucket_number(value, self.bits));
        let hint = self.hints.as_ref().map_or(0, |hints| hints[number as usize % MAX_BUCKETS]);
        match self.buckets.get_mut(usize::from(hint)) {
            Some(bucket) if (bucket.low..=bucket.high).contains(&packed) => {
                bucket.count = bucket.count.saturating_add(1);
            }
            _ => self.search_and_add(Bucket { low: packed, high: packed, count: 1 }, number),
        }
    }

    fn search_and_add(&mut self, new: Bucket, number: u32) {
        let bits = self.bits;
        let is_its = |bucket: &Bucket| bucket_number(unpack(bucket.low), bits) == number;
        let after = self.buckets.partition_point(|bucket| bucket.low <= new.low);
        let found = (after.saturating_sub(1)..=after).find(|&index| self.buckets.get(index).is_some_and(is_its));
        if let Some(index) = found {
            self.buckets[index].absorb(new);
            if self.buckets[index].count > HINTED_FROM {
                self.hints.get_or_insert_with(|| Box::new([0; _]))[number as usize % MAX_BUCKETS] = index as u8;
            }
            return;
        }
        if self.buckets.is_empty() {
            // Most rows of a job that numbers its ranges never get a second value.
            self.buckets.reserve_exact(1);
        }
        self.buckets.insert(after, new);
        if self.buckets.len() == MAX_BUCKETS {
            self.regroup();
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.bits = self.bits.min(other.bits).min(PACKED_BITS);
        self.buckets.extend(&other.buckets);
        self.buckets.order_by_key(|bucket| bucket.low);
        self.regroup();
    }

    /// One bit gives 65 buckets at most, so this ends.
    fn regroup(&mut self) {
        loop {
            let bits = self.bits;
            self.buckets.dedup_by(|next, bucket| {
                let is_same = bucket_number(unpack(next.low), bits) == bucket_number(unpack(bucket.low), bits);
                if is_same {
                    bucket.absorb(*next);
                }
                is_same
            });
            if self.buckets.len() < MAX_BUCKETS {
                return;
            }
            self.bits -= 1;
        }
    }

    /// The least value that `percent` of all do not exceed. Within a bucket, values are taken to be evenly spread.
    pub fn percentile(&self, percent: u64) -> u64 {
        let count = sum(self.buckets.iter().map(|bucket| bucket.count.into()));
        let mut below = (count - scale(count, 100 - percent, 100)).saturating_sub(1);
        for bucket in &self.buckets {
            let (low, high, count) = (unpack(bucket.low), unpack(bucket.high), u64::from(bucket.count));
            if below < count {
                return low + scale(high.saturating_sub(low), below, count - 1);
            }
            below -= count;
        }
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = u64>) -> Durations {
        let mut durations = Durations::default();
        values.into_iter().for_each(|value| durations.add(value));
        durations
    }

    #[test]
    fn few_distinct_values_are_exact() {
        let hundred = of((1..=100).map(|value| value * 1_000_003));
        assert_eq!([50, 99].map(|percent| hundred.percentile(percent)), [50_000_150, 99_000_297]);
        assert_eq!([of([]), of([7]), of([0, u64::MAX])].map(|few| few.percentile(99)), [0, 7, u64::MAX << 37]);
    }

    #[test]
    fn many_values_are_within_a_percent_in_any_order_and_after_a_merge() {
        // From 1 us to 1 s.
        let values: Vec<u64> = (100..10_000u64).map(|root| root * root * root / 1000).collect();
        let forward = of(values.iter().copied());
        for percent in [50, 99] {
            let exact = values[values.len() * percent / 100 - 1];
            assert!(forward.percentile(percent as u64).abs_diff(exact) < exact / 100);
        }
        assert_eq!(forward, of(values.iter().rev().copied()));
        let mut merged = of(values[..50].iter().copied());
        merged.merge(&of(values[50..].iter().copied()));
        assert_eq!(forward, merged);
    }
}
