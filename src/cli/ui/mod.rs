//! What the user sees: messages, progress, the outcome of each process and the exit status.

pub mod console;
pub mod exit;
pub mod json;
pub mod listing;
pub mod meter;
pub mod notice;
pub mod outcome;
pub mod process_result;
pub mod results;
