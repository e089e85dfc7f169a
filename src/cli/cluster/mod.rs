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

use rocinject_core::buffer::text::decimal;
use rocinject_core::process::environment::Environment;

use crate::args::Arguments;
use crate::args::commands::Command;
use crate::args::values::Usage;

/// The job that `--all-nodes` is about.
pub fn job(arguments: &Arguments, ours: &Environment) -> Option<u64> {
    let named = arguments.selectors.job.as_ref().and_then(|wanted| wanted.job);
    named.or_else(|| decimal(ours.get("SLURM_JOB_ID")?))
}

/// Refuses what has no meaning on many nodes.
pub fn check(arguments: &Arguments, ours: &Environment) -> Usage<()> {
    let is_endless = arguments.command == Command::Run && arguments.duration.is_none() && !arguments.dry_run;
    let refusals = [
        (job(arguments, ours).is_none(), "--all-nodes needs a job: give --slurm-job JOB"),
        (!arguments.selectors.pids.is_empty(), "a PID does not go with --all-nodes; give --ranks or --match"),
        (arguments.streams(), "--collect - does not go with --all-nodes; give it a directory"),
        (arguments.rounds.every.is_some(), "--every does not go with --all-nodes"),
        (arguments.handling.removes_originals, "--remove-originals does not go with --all-nodes"),
        (is_endless, "a capture on --all-nodes needs -d, so that it ends even if Slurm kills the step"),
    ];
    refusals.iter().find(|(holds, _)| *holds).map_or(Ok(()), |&(_, message)| Err(message.into()))
}

/// Whether the nodes wait for one another before they begin.
fn starts_together(arguments: &Arguments) -> bool {
    use Command::*;
    matches!(arguments.command, Run | Attach | Record | Top) && !arguments.dry_run
}
