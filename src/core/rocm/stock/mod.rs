//! What AMD's stock tool needs of a target, beyond valid settings, and where it will write.

pub(super) mod leftovers;
pub(super) mod needs;
pub mod paths;
pub mod reattach;
pub(super) mod risks;
pub mod room;
