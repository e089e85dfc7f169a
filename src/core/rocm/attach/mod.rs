//! From a list of processes to calls made in them:
//!
//! ```text
//! targets::add_tree     which processes
//! verdict::check_all    inspect each, and make a Plan; read-only
//! Batch                 take every plan's steps, all targets at once
//! ```
//!
//! `Wake` makes the few short calls that the recorder needs, which take no plan.

mod agent_request;
mod batch;
mod caller;
mod calls;
mod delivery;
mod end;
mod helper_thread;
mod job;
mod load;
mod outcome;
mod plan;
mod route;
mod sandbox;
mod starvation;
mod step;
mod storage;
pub mod targets;
pub mod verdict;
mod wake;

pub use batch::Batch;
pub use job::Work;
pub use outcome::{CaptureId, Done};
pub use plan::{Plan, Request};
pub use wake::Wake;
