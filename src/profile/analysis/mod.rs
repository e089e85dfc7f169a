//! What can be learned from a recording.
//!
//! ```text
//! items -> Totals -> a Summary for each process and window -> analyze -> Report -> tables, JSON
//! ```
//!
//! A summary can come from another node, so nothing here trusts its numbers to be consistent.

mod communication;
pub mod diff;
mod durations;
mod numbers;
mod report;
mod rows;
mod stall;
mod straggler;
mod summary;
mod timeline;
mod totals;
mod unfinished;

pub(crate) use self::communication::Classifier;
pub use self::report::{ProcessReport, Report, Status, Verdict, analyze};
pub use self::rows::{IdleKind, IdlePart, IdleRow, Row};
pub use self::stall::{Activity, Group, Stall};
pub use self::straggler::{Cause, Doubt, SlowKernel, Straggler};
pub use self::summary::{GpuTime, Summary};
pub use self::totals::{Settings, Totals};
pub use self::unfinished::{Unfinished, Wait};

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;

/// `value * numerator / denominator`, or 0 if the denominator is.
fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    let scaled = (u128::from(value) * u128::from(numerator)).checked_div(denominator.into());
    scaled.unwrap_or(0).try_into().unwrap_or(u64::MAX)
}

fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

#[inline]
fn increase(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}
