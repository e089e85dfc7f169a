//! Telling a difference from chance.

use rocinject_profile::order::Order;
use rocinject_profile::totals::Row;

/// An average or a sum, and how far chance may have moved it.
#[derive(Default, Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    variance: f64,
    /// How many spans it rests on.
    pub count: u64,
}

impl Estimate {
    pub fn mean_of(row: &Row) -> Self {
        let count = row.count.max(1) as f64;
        Self { value: row.total as f64 / count, variance: row.variance() / count, count: row.count }
    }

    pub fn times(self, factor: u64) -> Self {
        let factor = factor as f64;
        Self { value: self.value * factor, variance: self.variance * factor * factor, ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        let count = self.count.saturating_add(other.count);
        Self { value: self.value + other.value, variance: self.variance + other.variance, count }
    }

    pub fn minus(self, other: Self) -> Self {
        let count = self.count.min(other.count);
        Self { value: self.value - other.value, variance: self.variance + other.variance, count }
    }

    /// Whether it is three standard errors above zero, and more where the error itself rests on few spans.
    pub fn is_significant(self) -> bool {
        self.count >= 3 && self.value > (3.0 + 12.0 / self.count as f64) * self.variance.sqrt()
    }
}

/// The value at `fraction` of the way from the least to the greatest, or the one before. 0 if there is none.
pub fn quantile(values: impl Iterator<Item = f64>, fraction: f64) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.order_by(f64::total_cmp);
    values.get((values.len().saturating_sub(1) as f64 * fraction) as usize).copied().unwrap_or(0.0)
}

/// The median distance from the median.
pub fn deviation(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let median = quantile(values.clone(), 0.5);
    quantile(values.map(|value| (value - median).abs()), 0.5)
}
