//! The stages of a capture. Each takes the value of the one before, and returns its own.
//!
//! ```text
//! request -> check -> reserve -> run -> files
//! ```

pub mod check;
pub mod collect;
mod definitions;
mod directory;
mod draft;
pub mod files;
pub mod location;
mod naming;
pub mod request;
pub mod reserve;
pub mod run;
mod session;
mod watch;
mod whole;
mod workers;
