//! Recordings and reports as files and text.

pub mod json;
pub mod shorten;
pub mod tables;
pub mod text;
pub mod trace;
