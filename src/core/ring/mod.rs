//! The recorder, seen from outside the target. `src/guest/recorder` is the part inside, and `rocm` loads it.
//!
//! | Module | Job |
//! |---|---|
//! | `handle` | finding it in a process, and writing to its header |
//! | `store`, `cursor` | reading what it has written, which is untrusted input |

mod cursor;
mod handle;
mod store;

pub use cursor::Cursor;
pub use handle::RecorderHandle;
pub use store::{Header, Store};
