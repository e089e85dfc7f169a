//! `--all-nodes`: one command on every node of a Slurm job, and one answer from them all.
//!
//! ```text
//! where it is typed                           on each node
//! head -- node -- srun ==== its streams ==== relay -- the command, with an uplink
//!  |
//! merge: tables, trace, objects, files
//! ```
//!
//! Each node has a step of its own. In a step of many nodes, one that is down fails the broadcast and the launch
//! for all. `wire` has the frames and `codec` their contents. Nothing that a node sends is trusted.

mod child;
mod clock;
mod codec;
pub mod head;
mod inbox;
mod merge;
mod node;
pub mod relay;
mod slurm;
pub mod uplink;
mod wire;
