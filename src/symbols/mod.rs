//! ELF dynamic tables, read from a target's memory or from a tool's file.
//!
//! Every byte is untrusted: each walk is bounded, and each read stays inside a loaded segment.

mod image;
mod link_map;
mod lookup;
mod needs;

pub use image::{Image, Segment};
pub use link_map::{Executable, LinkMap, Module, is_library};
