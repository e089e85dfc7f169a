//! The stages of a capture. Each takes the value of the one before, and returns its own.
//!
//! ```text
//! request -> check -> reserve -> run -> files
//! ```

mod archive;
pub mod check;
pub mod collect;
pub mod copies;
mod definitions;
pub mod directory;
pub mod draft;
pub mod files;
pub mod found;
pub mod location;
mod manifest;
pub mod naming;
mod removal;
pub mod request;
pub mod reserve;
pub mod rounds;
pub mod run;
mod session;
mod tar;
mod transfer;
mod verify;
mod watch;
