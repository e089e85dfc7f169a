//! What a process has loaded, and whether it can be attached. Nothing here changes it.

pub mod attachment;
mod context;
pub mod detect;
mod foreign;
pub mod hip;
mod inspection;
mod load_method;
pub(super) mod readiness;
pub(super) mod register;

pub use attachment::ForeignAttach;
pub use context::Context;
pub use inspection::Inspection;
pub use readiness::Helper;
