//! Storage and text for code that has no allocator.

mod block;
pub mod pages;
pub mod text;
