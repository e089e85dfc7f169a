//! What a process has loaded, and whether it can be attached. Nothing here changes it.

pub mod attachment;
pub mod detect;
mod foreign;
mod inspection;
pub(super) mod readiness;
pub(super) mod register;
mod way;

pub use foreign::ForeignAttach;
pub use inspection::Inspection;
pub use readiness::Helper;
