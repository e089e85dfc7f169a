//! The first stage: from selectors to processes. Selectors narrow one another.

pub mod description;
mod missing;
mod newborn;
mod titles;

use std::ops::RangeInclusive;

use rocinject_core::buffer::pages::PageVec;
use rocinject_core::buffer::text::decimal;
use rocinject_core::error;
use rocinject_core::error::{Cause, Error, Result};
use rocinject_core::frontend::{Backoff, GRACE};
use rocinject_core::process::environment::Environment;
use rocinject_core::process::tree::for_each_process;
use rocinject_core::rocm::attach::targets::{Target, add_tree};
use rocinject_core::rocm::target::detect::is_rocm;
use rustix::process::Pid;

use self::description::Description;
use self::titles::Titles;
use crate::args::values::SlurmJob;
use crate::ui;
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::outcome::Row;

/// How many processes an error names before it only counts the rest.
const MAX_NAMED: usize = 16;

#[derive(Default)]
pub struct Selectors {
    pub pids: Vec<Pid>,
    /// A process that any of these selects is in.
    pub texts: Vec<Vec<u8>>,
    pub all: bool,
    pub job: Option<SlurmJob>,
    pub ranks: Vec<RangeInclusive<u64>>,
    pub children: Option<bool>,
}

pub struct Selection {
    /// Empty only if nothing was asked for, or if this node has none of the wanted ranks of a job.
    pub targets: PageVec<Target>,
    /// The texts and ranks that no process has. To a mere listing, they are only filters.
    missing: Vec<(Option<u64>, Error)>,
}

/// The selected processes, as the rows that the later stages work on.
pub fn rows(selectors: &Selectors, ours: &Environment, console: &Console) -> Result<Vec<Row<Target>>> {
    let row = |&target: &Target| {
        // Only JSON shows the rank.
        let rank = console.json.then(|| description::rank_of(target.pid)).flatten();
        Row { pid: target.pid, rank, state: Ok(target) }
    };
    newborn::await_named(selectors, console);
    let backoff = Backoff::new(console, GRACE);
    loop {
        match selectors.select(ours, console) {
            Err(error) if error.cause() == Cause::NoMatch && newborn::is_expected(selectors) && backoff.wait() => {}
            Err(error) => return Err(error),
            Ok(Selection { targets, missing }) => {
                missing.iter().for_each(|(rank, error)| ui::missing(console, *rank, error));
                if !missing.is_empty() {
                    console.note_shortfall(if targets.is_empty() { Exit::Failure } else { Exit::Partial });
                }
                return Ok(targets.iter().map(row).collect());
            }
        }
    }
}

impl Selectors {
    pub fn is_empty(&self) -> bool {
        self.pids.is_empty() && !self.all && !self.narrows()
    }

    fn narrows(&self) -> bool {
        !self.texts.is_empty() || self.job.is_some() || !self.ranks.is_empty()
    }

    pub fn select(&self, ours: &Environment, console: &Console) -> Result<Selection> {
        let with_children = self.children.unwrap_or(true);
        let mut targets = PageVec::new();
        for &pid in &self.pids {
            add_tree(&mut targets, pid, true, with_children)?;
        }
        if !self.pids.is_empty() && !self.narrows() {
            return Ok(Selection { targets, missing: Vec::new() });
        }

        let mut seen: Vec<(Pid, Description)> =
            targets.iter().map(|target| (target.pid, Description::of_pid(target.pid))).collect();
        if self.pids.is_empty() {
            for_each_process(&mut |process| {
                seen.extend(is_rocm(process).then(|| (process.pid, Description::of(process))));
                Ok(())
            })?;
        }
        let titled = self.titled(&seen);
        let is_titled = |pid| self.texts.is_empty() || titled.iter().any(|pids| pids.contains(&pid));
        let in_job: Vec<_> =
            seen.iter().filter(|(pid, description)| is_titled(*pid) && self.has_job(description)).collect();
        self.check_coverage(in_job.iter().filter_map(|(_, description)| description.job_nodes).max(), ours, console);

        let mut chosen = PageVec::new();
        for (pid, _) in in_job.iter().filter(|(_, description)| self.has_rank(description)) {
            add_tree(&mut chosen, *pid, false, false)?;
        }
        if chosen.is_empty() && !self.is_empty() {
            if !self.is_elsewhere(in_job.iter().map(|(_, description)| description), ours) {
                return Err(nothing_matches(&seen));
            }
            match &console.uplink {
                Some(uplink) => uplink.idle(),
                None => console.err(format_args!("none of the wanted ranks is on this node")),
            }
        }
        Ok(Selection { targets: chosen, missing: missing::find(self, &in_job, &titled) })
    }

    /// For each text, the processes that it selects.
    fn titled(&self, seen: &[(Pid, Description)]) -> Vec<Vec<Pid>> {
        if self.texts.is_empty() {
            return Vec::new();
        }
        let (mut titles, pids) = (Titles::new(), seen.iter().map(|(pid, _)| *pid).collect::<Vec<_>>());
        self.texts.iter().map(|text| titles.select(text, &pids, self.children.unwrap_or(true))).collect()
    }

    fn has_job(&self, description: &Description) -> bool {
        self.job.as_ref().is_none_or(|wanted| {
            wanted.job == description.job && (wanted.step.is_none() || wanted.step == description.step)
        })
    }

    /// A process whose rank we may not read stays in, so that the denial is reported.
    fn has_rank(&self, description: &Description) -> bool {
        self.ranks.is_empty()
            || description
                .rank
                .map_or(description.is_opaque, |rank| self.ranks.iter().any(|range| range.contains(&rank)))
    }

    /// Whether the wanted ranks can be on other nodes of the job.
    fn is_elsewhere<'a>(&self, mut in_job: impl ExactSizeIterator<Item = &'a Description>, ours: &Environment) -> bool {
        let Some(wanted) = self.job.as_ref().filter(|_| !self.ranks.is_empty()) else { return false };
        // A step need not use every node of its job.
        let is_unused_node = in_job.len() == 0
            && self.texts.is_empty()
            && wanted.job == ours.get("SLURM_JOB_ID").and_then(decimal)
            && ours.get("SLURM_JOB_NUM_NODES").and_then(decimal) > Some(1);
        is_unused_node || in_job.any(|description| description.rank.is_some())
    }

    /// `srun --overlap` without `-N` quietly runs on one node.
    fn check_coverage(&self, job_nodes: Option<u64>, ours: &Environment, console: &Console) {
        let number = |name| decimal(ours.get(name)?);
        if let (Some(_), Some(step), Some(job)) = (&self.job, number("SLURM_STEP_NUM_NODES"), job_nodes)
            && step < job
            && console.uplink.is_none()
        {
            console.err(format_args!(
                "warning: this step runs on {step} of the job's {job} nodes; give srun -N{job} -n{job} --ntasks-per-node=1 to reach every rank"
            ));
        }
    }
}

fn nothing_matches(seen: &[(Pid, Description)]) -> Error {
    if seen.is_empty() {
        return error!(NoMatch, "no ROCm process is visible; a container sees only its own PID namespace");
    }
    let mut error = error!(NoMatch, "nothing matches among the processes here:");
    for (pid, description) in seen.iter().take(MAX_NAMED) {
        error.add(format_args!(" PID {pid} {description};"));
    }
    error.add(format_args!(" {} in all", seen.len()));
    error
}
