//! Comparing each rank's kernels with those of the same name on the other ranks.

use rocinject_profile::math::sum;
use rocinject_profile::model::{Map, Name};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{Row, Summary};

use super::statistics::{Estimate, deviation, quantile};
use super::{Cause, DOUBTFUL, NOTABLE};

/// A kernel stands out if its mean is this share above the ranks' median, and this many median deviations.
const SLOWER: f64 = 0.2;
const DEVIATIONS: f64 = 5.0;
/// The share of its compute time that a rank must lose to a kernel for that to be listed, and to all of them for the
/// rank to stand out.
const LISTED: f64 = 0.01;
const LOSS: f64 = 0.05;
/// A rank is slow in everything if three quarters of its kernels are slower by this share, and they are notably
/// slower in all, by this many of the ranks' median deviations.
const SLIGHTLY_SLOWER: f64 = 0.03;
const DEVIATIONS_IN_ALL: f64 = 3.0;
/// A kernel is steady if its standard deviation is below this share of its mean.
const STEADY: f64 = 0.01;

/// A kernel that takes one rank longer than the rest.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlowKernel {
    /// The position among the report's processes.
    pub process: usize,
    pub name: Name,
    pub mean: u64,
    /// Of the ranks' means.
    pub median: u64,
    /// The time that this cost the rank in the window.
    pub lost: u64,
}

/// How the ranks take one kernel.
struct Usual {
    ranks: usize,
    /// The medians of their means. Of two ranks, the faster is the measure of the slower, and the other way round.
    lower: Estimate,
    upper: Estimate,
    deviation: f64,
}

/// How one rank's kernels differ from the usual. Times are for the whole window.
#[derive(Default)]
pub struct Comparison {
    pub is_comparable: bool,
    /// The most time lost first.
    pub slow: Vec<SlowKernel>,
    /// Whether each slow kernel has at least two other ranks to measure it by.
    pub has_majority: bool,
    /// Whether each takes the same time whenever it runs.
    pub is_steady: bool,
    /// The time that all its kernels take more, less the time that some take less.
    pub net: f64,
    compute: f64,
    /// The time that its kernels take less, where they do.
    saved: f64,
    /// The kernel that is clearly faster by most time, and that time.
    fastest: Option<(f64, Name)>,
    /// Each kernel's mean over the usual one, less 1.
    slowdowns: Vec<f64>,
    /// The time lost in kernels that are at least slightly slower, and what they usually take.
    slower: Estimate,
    slower_usual: f64,
    is_all_steady: bool,
    is_slow_in_everything: bool,
}

fn compute_rows(rank: &Summary) -> impl Iterator<Item = &Row> {
    rank.kernels.iter().filter(|row| !row.is_communication && !row.is_other() && row.total > 0)
}

pub fn compare(ranks: &[&Summary]) -> Vec<Comparison> {
    let mut means: Map<&Name, Vec<Estimate>> = Map::default();
    for row in ranks.iter().flat_map(|rank| compute_rows(rank)) {
        means.entry(&row.name).or_default().push(Estimate::mean_of(row));
    }
    let usual_of = |mut means: Vec<Estimate>| {
        means.order_by(|left, right| left.value.total_cmp(&right.value));
        let (ranks, deviation) = (means.len(), deviation(means.iter().map(|mean| mean.value)));
        Usual { ranks, lower: means[(ranks - 1) / 2], upper: means[ranks / 2], deviation }
    };
    let shared = means.into_iter().filter(|(_, means)| means.len() > 1);
    let usual: Map<_, _> = shared.map(|(name, means)| (name, usual_of(means))).collect();

    let mut comparisons: Vec<_> = ranks.iter().map(|rank| Comparison::of(rank, &usual)).collect();
    let levels: Vec<_> = comparisons.iter().map(|it| quantile(it.slowdowns.iter().copied(), 0.5)).collect();
    let least = NOTABLE.max(DEVIATIONS_IN_ALL * deviation(levels.iter().copied()));
    for (comparison, level) in comparisons.iter_mut().zip(levels) {
        let slower = comparison.slowdowns.iter().filter(|&&slowdown| slowdown >= SLIGHTLY_SLOWER).count();
        // A single kernel could be a collective, but waiting is not steady.
        let has_enough = slower >= 2 || (ranks.len() > 2 && comparison.is_all_steady);
        comparison.is_slow_in_everything = has_enough
            && 4 * slower >= 3 * comparison.slowdowns.len()
            && level >= least
            && comparison.slower.value >= least * comparison.slower_usual
            && comparison.slower.value >= LOSS * comparison.compute
            && comparison.slower.is_significant();
    }
    comparisons
}

impl Comparison {
    fn of(rank: &Summary, usual: &Map<&Name, Usual>) -> Self {
        let compute = rank.compute_time() as f64;
        let mut comparison =
            Self { compute, has_majority: true, is_steady: true, is_all_steady: true, ..Self::default() };
        for (row, usual) in compute_rows(rank).filter_map(|row| Some((row, usual.get(&row.name)?))) {
            comparison.add(row, usual);
        }
        comparison.slow.order_by_key(|kernel| std::cmp::Reverse(kernel.lost));
        comparison
    }

    fn add(&mut self, row: &Row, usual: &Usual) {
        let mean = Estimate::mean_of(row);
        let (more, less) = (mean.minus(usual.lower), usual.upper.minus(mean));
        let (lost, saved) = (more.times(row.count), less.times(row.count).value);
        let stands_out = |difference: Estimate, base: Estimate| {
            difference.value > (SLOWER * base.value).max(DEVIATIONS * usual.deviation) && difference.is_significant()
        };
        let is_steady = row.variance().sqrt() < STEADY * mean.value;
        self.is_all_steady &= is_steady && !row.is_graph;
        self.is_comparable = true;
        self.net += lost.value.max(0.0) - saved.max(0.0);
        self.saved += saved.max(0.0);
        if stands_out(more, usual.lower) && lost.value > LISTED * self.compute {
            let (name, median) = (row.name.clone(), usual.lower.value as u64);
            self.slow.push(SlowKernel { process: 0, name, mean: row.mean(), median, lost: (lost.value + 0.5) as u64 });
            self.has_majority &= usual.ranks > 2;
            self.is_steady &= is_steady;
        }
        if stands_out(less, mean) && self.fastest.as_ref().is_none_or(|(most, _)| saved > *most) {
            self.fastest = Some((saved, row.name.clone()));
        }
        // A graph can hold a collective.
        if !row.is_graph {
            let slowdown = more.value / usual.lower.value;
            self.slowdowns.push(slowdown);
            if slowdown >= SLIGHTLY_SLOWER {
                self.slower = self.slower.plus(lost);
                self.slower_usual += usual.lower.times(row.count).value;
            }
        }
    }

    /// What makes the rank stand out, and the time that it loses so.
    pub fn cause(&self) -> Option<(Cause, u64)> {
        if self.is_slow_in_everything {
            let thousandths = (1000.0 * self.slower.value / self.slower_usual + 0.5) as u64;
            let lost = (self.slower.value + 0.5) as u64;
            return Some((Cause::Everything { thousandths, lost }, lost));
        }
        let lost = sum(self.slow.iter().map(|kernel| kernel.lost));
        let worst = self.slow.first().filter(|_| lost as f64 > LOSS * self.compute)?;
        Some((Cause::Kernel { name: worst.name.clone(), lost }, lost))
    }

    /// A kernel that takes it clearly less time than the others.
    pub fn faster_kernel(&self) -> Option<&Name> {
        self.fastest.as_ref().filter(|(saved, _)| *saved > LOSS * self.compute).map(|(_, name)| name)
    }

    /// A kernel that would make a straggler of this rank or of another, depending on whether it is a collective.
    pub fn may_be_collective(&self) -> Option<&Name> {
        self.faster_kernel().or_else(|| self.cause().and(self.slow.first()).map(|kernel| &kernel.name))
    }

    /// Whether it differs enough to matter, be that by chance or not.
    pub fn is_uneven(&self) -> bool {
        let lost = self.net + self.saved;
        lost >= NOTABLE * self.compute || self.saved >= DOUBTFUL * (self.compute + self.saved)
    }
}

/// How much more time `rank`'s kernels take than they would at `peer`'s speed.
pub fn extra_time(rank: &Summary, peer: &Summary) -> Estimate {
    let means: Map<_, _> = compute_rows(peer).map(|row| (&row.name, Estimate::mean_of(row))).collect();
    let extra = |row: &Row| Some(Estimate::mean_of(row).minus(*means.get(&row.name)?).times(row.count));
    compute_rows(rank).filter_map(extra).fold(Estimate::default(), Estimate::plus)
}
