//! The recorder, seen from outside the target. `src/recorder` is the part inside, and `rocm` loads it.
//!
//! | Module | Job |
//! |---|---|
//! | `link` | finding it in a process, and writing to its header |
//! | `store`, `cursor` | reading what it has written, which is untrusted input |

mod cursor;
#[path = "../../recorder/format.rs"]
pub mod format;
mod link;
mod store;

pub use cursor::Cursor;
pub use link::Link;
pub use store::{Header, Store};
