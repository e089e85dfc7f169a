//! Reports as text and JSON, and recordings as another program's files.

pub mod diff;
pub mod json;
pub mod kineto;
pub mod shorten;
pub mod tables;
pub mod text;
