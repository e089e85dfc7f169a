//! The recorder, seen from outside the target. `src/guest/recorder` is the part inside, and `rocm` loads it.
//!
//! Every version of the stored format is read here, and passed on in the terms of the newest.
//!
//! | Module | Job |
//! |---|---|
//! | `location`, `handle`, `header` | finding a recorder in a process, and reading its header |
//! | `seat` | asking for a window, keeping it open and ending it |
//! | `store`, `cursor` | reading a recording, which is untrusted input |
//! | `shared` | reading it from its memfd, which outlives the process |

mod cursor;
mod handle;
mod header;
mod location;
mod seat;
mod shared;
mod store;

pub use cursor::Cursor;
pub use handle::RecorderHandle;
pub use header::Header;
pub use location::{Location, Version};
pub use seat::Seat;
pub use shared::SharedFile;
pub use store::{Layout, NameBuffer, Store, Totals};
