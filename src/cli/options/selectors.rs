//! The options that say which processes a command is about.

use std::ops::RangeInclusive;

use rustix::process::Pid;

use super::values::SlurmJob;

/// They narrow one another.
#[derive(Default)]
pub struct Selectors {
    pub pids: Vec<Pid>,
    /// A process that any of these selects is in.
    pub texts: Vec<Vec<u8>>,
    pub all: bool,
    pub job: Option<SlurmJob>,
    pub ranks: Vec<RangeInclusive<u64>>,
    pub children: Option<bool>,
    /// With `--all-nodes`, the Slurm job on whose nodes the command runs.
    pub all_nodes_of: Option<u64>,
    /// On a node of a heterogeneous job, the numbers of all its parts. A process may carry any of them.
    pub job_parts: Vec<u64>,
}

impl Selectors {
    pub fn is_empty(&self) -> bool {
        self.pids.is_empty() && !self.all && !self.narrows()
    }

    pub fn narrows(&self) -> bool {
        !self.texts.is_empty() || self.job.is_some() || !self.ranks.is_empty()
    }
}
