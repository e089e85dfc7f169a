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

/// The bytes of one event, or of one value beside `traceEvents`. The longest name that we record takes 384 KiB.
pub const MAX_EVENT: usize = 4 << 20;
/// The bytes of all dumps together, which a reader holds in memory.
const MAX_DUMPS: usize = 256 << 20;
