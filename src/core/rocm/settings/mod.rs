//! The variables that an attach sets in the target.

pub mod output;
pub mod values;
mod variables;

pub use variables::*;
