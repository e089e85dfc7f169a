//! `--all-nodes`: one command on every node of a Slurm job, and one answer from them all.
//!
//! ```text
//! where it is typed: the head                        on each node
//! head -- nodes -- step -- srun ==== one step ==== relay -- the command, with an uplink
//! ```
//!
//! `message` has what the two ends say, `codec` packs a recording's items into messages, and `wire` turns messages
//! into lines for Slurm. Nothing that a node sends is trusted.

mod child;
mod clock;
pub mod codec;
pub mod head;
pub mod inbox;
pub mod message;
mod node;
mod nodes;
pub mod relay;
pub mod slurm;
pub mod step;
pub mod uplink;
pub mod wire;
