//! Arithmetic that cannot overflow. A figure can come from a target, a file or another node, so none is trusted.

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;

/// `value * numerator / denominator`, or 0 if the denominator is.
pub fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    let scaled = (u128::from(value) * u128::from(numerator)).checked_div(denominator.into());
    scaled.unwrap_or(0).try_into().unwrap_or(u64::MAX)
}

pub fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

#[inline]
pub fn increase(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}
