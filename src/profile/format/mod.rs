//! Recordings and reports as files and text.

pub mod trace;
