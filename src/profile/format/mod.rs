//! Recordings and reports as files and text.

pub mod diff;
pub mod gzip;
pub mod json;
mod json_text;
pub mod kineto;
pub mod shorten;
pub mod tables;
pub mod text;
pub mod trace;
