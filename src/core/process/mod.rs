//! A process seen from outside. Apart from `memory`'s writes, nothing here changes it.

pub mod access;
pub mod auxv;
mod cache;
pub mod cgroup;
mod denial;
pub mod ending;
pub mod environment;
pub mod freezer;
mod handle;
pub mod maps;
mod memory;
pub mod path;
pub mod room;
pub mod root;
pub mod seccomp;
pub mod stat;
pub mod status;
pub mod tree;
pub mod user;

pub use handle::{Identity, Process, check_proc, own_status};
