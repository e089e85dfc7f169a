//! The saved recording: Trace Event JSON that viewers open, and that holds every [`Item`](crate::model::Item).
//!
//! `docs/internals.md` defines the format.

mod buffer;
mod digits;
mod facts;
mod flame;
pub mod gzip;
pub mod json_text;
pub mod reader;
#[cfg(test)]
mod tests;
mod tracks;
mod writer;

pub use self::writer::TraceWriter;

/// The format that we write. Format 1 has no number in it.
pub const FORMAT: u32 = 2;
