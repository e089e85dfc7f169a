//! Finding the rank that holds the others up.
//!
//! A kernel that takes one rank longer is either slow there, or a collective in which that rank waits for the others.
//! Its name may not tell, so a rank is named only on evidence that waiting cannot explain.

mod kernels;
mod statistics;
mod waiting;

use std::cmp::Reverse;

use rocinject_profile::math::{scale, sum};
use rocinject_profile::model::{Name, Source, Warning};
use rocinject_profile::order::Order;
use rocinject_profile::totals::Summary;

use self::kernels::Comparison;
pub use self::kernels::SlowKernel;
use self::statistics::quantile;
use self::waiting::Waiting;

/// A difference between ranks that is less than this share of their time is taken for natural variation.
const NOTABLE: f64 = 0.07;
/// From this share on, the ranks are not called even either.
const DOUBTFUL: f64 = 0.05;
/// One time accounts for another if it is at least this share of it.
const EXPLAINED: f64 = 0.75;
/// Above this share of a rank's kernel time, whole graphs can hide a straggler.
const GRAPHS: f64 = 0.1;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Straggler {
    /// Its position among the report's processes.
    pub process: usize,
    pub cause: Cause,
}

/// Times are what the rank lost or spent in the window.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cause {
    /// Nearly every kernel takes it this many thousandths longer.
    Everything { thousandths: u64, lost: u64 },
    /// Some kernels do, above all this one.
    Kernel { name: Name, lost: u64 },
    /// The others wait for it, and it has more to compute.
    Work { extra: u64 },
    /// The others wait for it, and its kernels do not explain that. With the usual time in collectives.
    Host { usual: u64 },
}

/// Why there is no verdict.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Doubt {
    NoKernels,
    /// A process died or a file was cut, so the windows do not compare.
    CutShort,
    NothingInCommon,
    /// This kernel's time differs between ranks, and it may be a collective that we do not know.
    MayBeCollective(Name),
    Graphs,
    DifferentCollectives,
    /// Ranks differ, but no one of them by more than chance could explain.
    Unclear,
}

pub struct Finding {
    /// `None` if the ranks are even.
    pub result: Result<Option<Straggler>, Doubt>,
    /// The positions of the processes that were compared.
    pub compared: Vec<usize>,
    /// The most time lost first.
    pub slow: Vec<SlowKernel>,
}

/// Times from different sources do not compare, so only the most common source's processes do.
fn comparable(summaries: &[&Summary]) -> Vec<usize> {
    let of = |source: Source| {
        let has_part = |summary: &Summary| summary.process.source == source && !summary.kernels.is_empty();
        (0..summaries.len()).filter(|&position| has_part(summaries[position])).collect::<Vec<_>>()
    };
    [Source::HipEvents, Source::Sdk, Source::Hip].map(of).into_iter().max_by_key(Vec::len).unwrap_or_default()
}

pub fn find(summaries: &[&Summary]) -> Finding {
    let compared = comparable(summaries);
    let ranks: Vec<_> = compared.iter().map(|&position| summaries[position]).collect();
    let comparisons = kernels::compare(&ranks);
    let result = judge(&ranks, &comparisons);
    let result = result.map(|found| found.map(|found| Straggler { process: compared[found.process], ..found }));
    let mut slow = Vec::new();
    for (&process, comparison) in compared.iter().zip(comparisons) {
        slow.extend(comparison.slow.into_iter().map(|kernel| SlowKernel { process, ..kernel }));
    }
    // Any other kernel may be one in which a rank waited, and would point at the wrong one.
    match &result {
        Ok(Some(straggler)) => {
            let its = slow.iter().filter(|kernel| kernel.process == straggler.process);
            let names: Vec<_> = its.map(|kernel| kernel.name.clone()).collect();
            slow.retain(|kernel| names.contains(&kernel.name));
        }
        Ok(None) => {}
        Err(_) => slow.clear(),
    }
    slow.order_by_key(|kernel| Reverse(kernel.lost));
    Finding { result, compared, slow }
}

/// The straggler's `process` is its position among `ranks`.
fn judge(ranks: &[&Summary], comparisons: &[Comparison]) -> Result<Option<Straggler>, Doubt> {
    if ranks.is_empty() {
        return Err(Doubt::NoKernels);
    }
    let waiting = Waiting::of(ranks);
    if let Ok(Some(waiting)) = &waiting
        && let Some(process) = waiting.awaited()
    {
        return Ok(Some(Straggler { process, cause: why_awaited(process, ranks, &comparisons[process], waiting) }));
    }
    let known = waiting.as_ref().ok().and_then(Option::as_ref);
    if let Some(straggler) = slowest(ranks, comparisons, known).or_else(|| late_from_computing(ranks, known?)) {
        return Ok(Some(straggler));
    }

    if ranks.iter().any(|rank| has_opaque_graphs(rank)) {
        return Err(Doubt::Graphs);
    }
    if let Some(name) = comparisons.iter().find_map(Comparison::may_be_collective) {
        return Err(Doubt::MayBeCollective(name.clone()));
    }
    if !comparisons.iter().any(|comparison| comparison.is_comparable) {
        return Err(Doubt::NothingInCommon);
    }
    if waiting?.is_some_and(|waiting| waiting.is_uneven()) || comparisons.iter().any(Comparison::is_uneven) {
        return Err(Doubt::Unclear);
    }
    Ok(None)
}

fn has_opaque_graphs(rank: &Summary) -> bool {
    let time = |is_graph| sum(rank.kernels.iter().filter(|row| row.is_graph == is_graph).map(|row| row.total)) as f64;
    rank.warnings.contains(&Warning::GraphsUntimed) || time(true) > GRAPHS * (time(true) + time(false))
}

fn why_awaited(process: usize, ranks: &[&Summary], comparison: &Comparison, waiting: &Waiting) -> Cause {
    let (rank, peer) = (ranks[process], ranks[waiting.peer_of(process)]);
    let lateness = waiting.lateness(process);
    if let Some((cause, _)) = comparison.cause().filter(|&(_, lost)| lost as f64 >= lateness / 4.0) {
        return cause;
    }
    // For each collective, so that windows of different lengths compare.
    let collectives = |rank: &Summary| sum(rank.kernels.iter().filter(|row| row.is_communication).map(|row| row.count));
    let extra = rank.compute_time().saturating_sub(scale(peer.compute_time(), collectives(rank), collectives(peer)));
    if extra as f64 >= lateness / 2.0 { Cause::Work { extra } } else { Cause::Host { usual: peer.collective_time() } }
}

/// The rank that alone comes late, by as much as its kernels take longer, though none of them stands out.
fn late_from_computing(ranks: &[&Summary], waiting: &Waiting) -> Option<Straggler> {
    let process = waiting.last();
    let extra = kernels::extra_time(ranks[process], ranks[waiting.peer_of(process)]);
    let is_found = extra.value >= NOTABLE * ranks[process].compute_time() as f64
        && extra.is_significant()
        && waiting.lateness(process) >= EXPLAINED * extra.value
        && waiting.late_by(extra.value / 2.0).count() == 1;
    is_found.then_some(Straggler { process, cause: Cause::Work { extra: extra.value as u64 } })
}

/// Whether the other ranks are idle for the time that `rank` loses in a kernel. They may be waiting for it on their
/// hosts, or it may be waiting for their hosts in that kernel.
fn is_idle_elsewhere(kernel: &SlowKernel, rank: &Summary, ranks: &[&Summary]) -> bool {
    let idle_each = |rank: &Summary| {
        let count = rank.kernels.iter().find(|row| row.name == kernel.name)?.count;
        Some(rank.gpus.iter().map(|gpu| gpu.idle).max()? as f64 / count as f64)
    };
    let usual = quantile(ranks.iter().filter_map(|rank| idle_each(rank)), 0.5);
    idle_each(rank).is_some_and(|own| usual - own >= kernel.mean.saturating_sub(kernel.median) as f64 / 2.0)
}

/// The rank that loses most time in its kernels, of those for which that cannot be time spent waiting.
fn slowest(ranks: &[&Summary], comparisons: &[Comparison], waiting: Option<&Waiting>) -> Option<Straggler> {
    let standing_out = comparisons.iter().filter(|comparison| comparison.cause().is_some()).count();
    // It may be a collective in which that rank is awaited.
    let is_any_faster = comparisons.iter().any(|comparison| comparison.faster_kernel().is_some());
    let candidate = |(process, comparison): (usize, &Comparison)| {
        let (cause, lost) = comparison.cause()?;
        let worst_kernel = comparison.slow.first().map(|kernel| &kernel.name);
        let lateness = waiting.map_or(0.0, |waiting| waiting.lateness(process));
        // Kernels slow down beside a collective that spins.
        if lateness < -(lost as f64) / 2.0 {
            return None;
        }
        // A rank that waits for another in a collective that we do not know comes late to the next, as that one does.
        let is_like = |other: usize| comparisons[other].slow.first().map(|it| &it.name) == worst_kernel;
        let is_only_late_one = || waiting.is_none_or(|waiting| waiting.late_by(lost as f64 / 2.0).all(is_like));
        // The others spend the same time more in collectives that we know.
        let is_confirmed = waiting.is_some_and(|waiting| {
            let extra = kernels::extra_time(ranks[process], ranks[waiting.peer_of(process)]).value;
            extra >= lost as f64 / 2.0 && lateness >= EXPLAINED * extra
        });
        // Waiting is for one rank by all the others, varies from step to step, and is made up for elsewhere.
        // Known collectives would have confirmed so large a loss.
        let is_large = waiting.is_none()
            && !is_any_faster
            && standing_out == 1
            && !comparison.slow.first().is_some_and(|kernel| is_idle_elsewhere(kernel, ranks[process], ranks))
            && lost as f64 >= NOTABLE * ranks[process].kernel_window.length() as f64;
        let is_alone = comparison.has_majority
            && 2 * standing_out < ranks.len()
            && comparison.net >= EXPLAINED * lost as f64
            && (comparison.is_steady || is_large);
        let is_everything = matches!(cause, Cause::Everything { .. });
        let is_named = is_everything || ((is_confirmed || is_alone) && is_only_late_one());
        is_named.then_some(((is_everything, lost, Reverse(process)), Straggler { process, cause }))
    };
    let candidates = comparisons.iter().enumerate().filter_map(candidate);
    candidates.max_by_key(|(weight, _)| *weight).map(|(_, straggler)| straggler)
}
