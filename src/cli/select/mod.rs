//! The first stage: from selectors to processes. Selectors narrow one another.

pub mod check;
pub mod description;
mod matching;
mod missing;
mod newborn;
pub mod rank;
pub mod title;
mod workers;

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
use self::matching::Titles;
pub use self::newborn::await_named;
use crate::options::selectors::Selectors;
use crate::ui::console::Console;

/// How many processes an error names before it only counts the rest.
const MAX_NAMED: usize = 16;

pub struct Selection {
    /// Empty only if nothing was asked for, or if this node has none of the wanted ranks of a job.
    pub targets: PageVec<Target>,
    /// The texts and ranks that no process has. To a mere listing, they are only filters.
    pub missing: Vec<(Option<u64>, Error)>,
    /// Whether all the wanted ranks are on other nodes.
    pub is_elsewhere: bool,
    /// How many nodes our Slurm step has and how many the job has, if the step has fewer.
    pub partial_step: Option<(u64, u64)>,
}

/// Selects, but gives a new process that has a wanted title a moment to load ROCm.
pub fn patiently(selectors: &Selectors, ours: &Environment, console: &Console) -> Result<Selection> {
    let backoff = Backoff::new(console, GRACE);
    loop {
        match now(selectors, ours) {
            Err(error) if error.cause() == Cause::NoMatch && newborn::is_expected(selectors) && backoff.wait() => {}
            selection => return selection,
        }
    }
}

pub fn now(selectors: &Selectors, ours: &Environment) -> Result<Selection> {
    let with_children = selectors.children.unwrap_or(true);
    let mut targets = PageVec::new();
    for &pid in &selectors.pids {
        add_tree(&mut targets, pid, true, with_children)?;
    }
    if !selectors.pids.is_empty() && !selectors.narrows() {
        return Ok(Selection { targets, missing: Vec::new(), is_elsewhere: false, partial_step: None });
    }

    let mut seen: Vec<(Pid, Description)> =
        targets.iter().map(|target| (target.pid, Description::of_pid(target.pid))).collect();
    if selectors.pids.is_empty() {
        for_each_process(&mut |process| {
            seen.extend(is_rocm(process).then(|| (process.pid, Description::of(process))));
            Ok(())
        })?;
    }
    let titled = titled(selectors, &seen);
    let is_titled = |pid| selectors.texts.is_empty() || titled.iter().any(|pids| pids.contains(&pid));
    let in_job: Vec<_> =
        seen.iter().filter(|(pid, description)| is_titled(*pid) && has_job(selectors, description)).collect();
    let job_nodes = in_job.iter().filter_map(|(_, description)| description.job_nodes).max();

    let mut chosen = PageVec::new();
    for (pid, _) in in_job.iter().filter(|(_, description)| has_rank(selectors, description)) {
        add_tree(&mut chosen, *pid, false, false)?;
    }
    let is_none = chosen.is_empty() && !selectors.is_empty();
    if is_none && !is_elsewhere(selectors, in_job.iter().map(|(_, description)| description), ours) {
        return Err(nothing_matches(&seen));
    }
    Ok(Selection {
        targets: chosen,
        missing: missing::find(selectors, &in_job, &titled),
        is_elsewhere: is_none,
        partial_step: partial_step(job_nodes.filter(|_| selectors.job.is_some()), ours),
    })
}

/// For each text, the processes that it selects.
fn titled(selectors: &Selectors, seen: &[(Pid, Description)]) -> Vec<Vec<Pid>> {
    if selectors.texts.is_empty() {
        return Vec::new();
    }
    let (mut titles, pids) = (Titles::new(), seen.iter().map(|(pid, _)| *pid).collect::<Vec<_>>());
    selectors.texts.iter().map(|text| titles.select(text, &pids, selectors.children.unwrap_or(true))).collect()
}

fn has_job(selectors: &Selectors, description: &Description) -> bool {
    selectors.job.as_ref().is_none_or(|wanted| {
        let is_part = description.job.is_some_and(|job| selectors.job_parts.contains(&job));
        (wanted.job == description.job || is_part) && (wanted.step.is_none() || wanted.step == description.step)
    })
}

/// A process whose rank we may not read stays in, so that the denial is reported.
fn has_rank(selectors: &Selectors, description: &Description) -> bool {
    selectors.ranks.is_empty()
        || description
            .rank
            .map_or(description.is_opaque, |rank| selectors.ranks.iter().any(|range| range.contains(&rank)))
}

/// Whether the wanted ranks can be on other nodes of the job.
fn is_elsewhere<'a>(
    selectors: &Selectors,
    mut in_job: impl ExactSizeIterator<Item = &'a Description>,
    ours: &Environment,
) -> bool {
    // A part of a heterogeneous job often uses no GPU.
    if !selectors.job_parts.is_empty() && in_job.len() == 0 {
        return true;
    }
    let Some(wanted) = selectors.job.as_ref().filter(|_| !selectors.ranks.is_empty()) else { return false };
    // A step need not use every node of its job.
    let is_unused_node = in_job.len() == 0
        && selectors.texts.is_empty()
        && wanted.job == ours.get("SLURM_JOB_ID").and_then(decimal)
        && ours.get("SLURM_JOB_NUM_NODES").and_then(decimal) > Some(1);
    is_unused_node || in_job.any(|description| description.rank.is_some())
}

/// `srun --overlap` without `-N` quietly runs on one node.
fn partial_step(job_nodes: Option<u64>, ours: &Environment) -> Option<(u64, u64)> {
    let step_nodes = ours.get("SLURM_STEP_NUM_NODES").and_then(decimal);
    step_nodes.zip(job_nodes).filter(|(step, job)| step < job)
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
