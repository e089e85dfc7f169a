//! ELF dynamic tables, read from a target's memory or from a tool's file, and the loader's cache.
//!
//! Every byte is untrusted: each walk is bounded, and each read stays inside a loaded segment.

mod cache;
mod image;
mod link_map;
mod loader_lock;
mod lookup;
mod needs;

pub use cache::cached_path;
pub use image::{Image, Segment, is_foreign};
pub use link_map::{Executable, LinkMap, Module, is_library};
