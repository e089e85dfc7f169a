//! Which tool to name in the call. ROCm aborts the target on one that it cannot load, and accepts
//! only its first tool string for the life of the process.

mod check;
mod choice;
pub mod delivery;
mod locate;
mod search;
mod stock;
mod version;

pub(super) use check::check_sdk_for;
pub(super) use choice::add_element;
pub use choice::{Tool, check_filled, requested};
pub use locate::check_exists;
pub(super) use search::Search;
pub use version::Version;
