//! The options of `report` and `diff`, which read saved traces.

use super::values::{Usage, bad};
use super::view::ViewOptions;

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
    let digits = text.trim_ascii().strip_suffix(b"%").and_then(|digits| str::from_utf8(digits.trim_ascii()).ok());
    let number = digits.and_then(|digits| digits.parse::<f64>().ok()).filter(|number| (0.0..1e9).contains(number));
    number
        .map(|number| number / 100.0)
        .ok_or_else(|| bad("slowdown", text, "a percentage with its sign, such as 5% or 2.5%"))
}
