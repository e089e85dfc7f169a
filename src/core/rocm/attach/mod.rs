//! From a list of processes to calls made in them:
//!
//! ```text
//! targets::add_tree     which processes
//! verdict::check_all    inspect each, and make a Plan; read-only
//! Batch                 take every plan's steps, all targets at once
//! ```

mod batch;
mod carrier;
mod helper_thread;
mod job;
mod load;
mod plan;
mod route;
mod starvation;
mod step;
pub mod targets;
mod ticket;
pub mod verdict;

pub use batch::Batch;
pub use job::{Done, Work};
pub use plan::{Plan, Request};
pub use ticket::Ticket;
