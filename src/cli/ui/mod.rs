//! What the user sees: messages, progress, the outcome of each process and the exit status.

pub mod console;
pub mod exit;
pub mod json;
pub mod listing;
pub mod meter;
pub mod outcome;
pub mod results;
