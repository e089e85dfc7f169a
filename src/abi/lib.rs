//! What rocinject leaves in a target. Both the code inside the target and the code that reads it compile this.

#![no_std]

pub mod agent;
pub mod hook;
pub mod ring;
pub mod slot;
