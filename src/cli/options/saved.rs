//! The options of `report` and `diff`, which read saved traces.

use super::values::{Usage, bad};
use super::view::ViewOptions;
use crate::os::time;

pub struct ReportOptions {
    /// The trace, or `-`.
    pub file: Vec<u8>,
    pub view: ViewOptions,
    /// Where to write a file for each rank.
    pub kineto: Option<Vec<u8>>,
}

pub struct DiffOptions {
    pub old: Vec<u8>,
    pub new: Vec<u8>,
    pub view: ViewOptions,
    /// The slowdown that is a failure, where 0.05 is 5%.
    pub fail_over: Option<f64>,
}

/// `5%` or `2.5 %`. A bare number is refused, since 0.5 could be a half or half a percent.
pub fn percentage(text: &[u8]) -> Usage<f64> {
    let digits = text.trim_ascii().strip_suffix(b"%").map(<[u8]>::trim_ascii).filter(|digits| !digits.is_empty());
    // The parser of seconds reads any decimal number, in billionths. The zero is for `.5%`.
    let billionths = digits.and_then(|digits| time::seconds(&[b"0", digits].concat()));
    billionths
        .map(|billionths| billionths.0 as f64 / 1e11)
        .ok_or_else(|| bad("slowdown", text, "a percentage with its sign, such as 5% or 2.5%"))
}
