//! What can be learned from the summaries of a recording.
//!
//! A summary can come from another node, so nothing here trusts its numbers to be consistent.

pub mod diff;
mod report;
mod stall;
mod straggler;

pub use self::report::{ProcessReport, Report, Status, Verdict, analyze};
pub use self::stall::{Activity, Group, Stall};
pub use self::straggler::{Cause, Doubt, SlowKernel, Straggler};
