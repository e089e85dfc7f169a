//! What a process has loaded, and whether it can be attached. Nothing here changes it.

pub mod attachment;
pub mod detect;
mod inspection;
pub(super) mod readiness;
pub(super) mod register;
mod stranger;
mod way;

pub use inspection::Inspection;
pub use readiness::Helper;
pub use stranger::Stranger;
