//! What changed between two recordings.
//!
//! Windows differ in length, so every figure is for one step of one process, or for one second where no step shows.
//! Times are nanoseconds.

mod gpu_time;
mod kernels;
mod steps;
#[cfg(test)]
mod tests;

use rocinject_profile::model::{Name, Source};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{IdleKind, Summary};
use serde::Serialize;

use self::steps::{Side, Steps};
use super::Report;

/// Two runs of one job differ by about this much, so a smaller change is none.
const NOISE: f64 = 0.02;
/// A difference must also be this many standard errors.
const STANDARD_ERRORS: f64 = 4.0;

/// What stands for one step.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Basis {
    Range(Name),
    Kernel(Name),
    /// No step was found.
    Second,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Kernel,
    Idle,
    Communication,
    Copies,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Slower,
    Faster,
    New,
    Gone,
    /// A kernel is no slower, but a step that grew has more of it.
    MoreOften,
    /// Of what is not a kernel.
    More,
    Less,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub subject: Subject,
    pub direction: Direction,
    /// The kernel, or what the launching thread was in while the GPU was idle.
    pub name: Option<Name>,
    pub idle_kind: Option<IdleKind>,
    /// The Python function in which most of the change in idle time is.
    pub function: Option<Name>,
    /// The ranks that it concerns, if those are only some.
    pub ranks: Vec<u64>,
    /// The mean of a kernel that is slower or faster, and otherwise the time in a step.
    pub old: f64,
    pub new: f64,
    /// What it adds to a step.
    pub effect: f64,
}

impl Change {
    fn new(subject: Subject, direction: Direction, old: f64, new: f64) -> Self {
        let effect = new - old;
        Self { subject, direction, name: None, idle_kind: None, function: None, ranks: Vec::new(), old, new, effect }
    }
}

/// Where a step of one GPU goes.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Breakdown {
    pub compute: f64,
    pub communication: f64,
    pub copies: f64,
    pub idle: f64,
}

/// The figures of one recording, as means over its processes.
#[derive(Debug, Clone, PartialEq)]
pub struct Figures {
    pub processes: usize,
    pub steps: f64,
    pub step: f64,
    pub breakdown: Option<Breakdown>,
}

/// Why less was compared than usual, or why the figures may mislead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Caveat {
    NoKernels,
    TimedDifferently,
    MissingEvents,
    OtherProcessCount,
    NewlyStalled,
    NewlyFailed,
    AmbiguousStep,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Diff {
    pub basis: Basis,
    pub old: Figures,
    pub new: Figures,
    /// How much longer a step takes, where 0.1 is 10%. It is 0 within noise, and `None` with no step.
    pub step_growth: Option<f64>,
    /// What the kernels that changed add to the time in all kernels. It is `None` if they cannot be compared.
    pub kernel_growth: Option<f64>,
    /// The largest effect first.
    pub changes: Vec<Change>,
    pub caveats: Vec<Caveat>,
}

impl Diff {
    /// The larger of the two growths.
    pub fn slowdown(&self) -> Option<f64> {
        self.step_growth.into_iter().chain(self.kernel_growth).reduce(f64::max)
    }

    /// `None` if nothing could be compared.
    pub fn is_slower_than(&self, limit: f64) -> Option<bool> {
        let is_slower = if self.has_broken() { Some(true) } else { self.slowdown().map(|it| it > limit) };
        is_slower.filter(|&is_slower| is_slower || !self.caveats.contains(&Caveat::AmbiguousStep))
    }

    /// Whether only the new run stalled or failed.
    pub fn has_broken(&self) -> bool {
        self.caveats.iter().any(|caveat| matches!(caveat, Caveat::NewlyStalled | Caveat::NewlyFailed))
    }
}

/// Kernels are told apart by their launch size too, if the reports have that.
pub fn diff(old: &Report, new: &Report) -> Diff {
    let is_event_timed = |report: &Report| report.summaries().any(|it| it.process.source == Source::HipEvents);
    let has_kernels = !old.kernels.is_empty() && !new.kernels.is_empty();
    let is_timed_alike = !has_kernels || is_event_timed(old) == is_event_timed(new);
    let is_newly_failed = new.summaries().any(Summary::has_failed) && !old.summaries().any(Summary::has_failed);
    let [was_stalled, is_stalled] = [old, new].map(|report| report.verdict.is_stalled());
    let (mark, old, new) = steps::find(old, new);
    let is_newly_stalled = (is_stalled || new.has_stopped()) && !(was_stalled || old.has_stopped());
    let is_ambiguous = mark.as_ref().is_some_and(|mark| mark.is_ambiguous);
    let basis = mark.map_or(Basis::Second, |mark| mark.basis);

    let ([old_step, new_step], growth) = step_growth(&old, &new);
    let step_growth = (basis != Basis::Second && !is_ambiguous).then_some(growth);
    let mut changes = Vec::new();
    let mut kernel_growth = None;
    if has_kernels && is_timed_alike {
        changes = kernels::changes(&old, &new, step_growth > Some(0.0));
        kernel_growth = Some(changes.iter().fold(0.0, |sum, change| sum + change.effect) / old.kernel_time().max(1.0));
        changes.extend(gpu_time::changes(&old, &new));
    }
    changes.order_by(|left, right| {
        let by_name = || (left.subject, &left.name, left.idle_kind).cmp(&(right.subject, &right.name, right.idle_kind));
        right.effect.abs().total_cmp(&left.effect.abs()).then_with(by_name)
    });
    let caveats = [
        (Caveat::NewlyStalled, is_newly_stalled),
        (Caveat::NewlyFailed, is_newly_failed),
        (Caveat::AmbiguousStep, is_ambiguous),
        (Caveat::NoKernels, !has_kernels),
        (Caveat::TimedDifferently, !is_timed_alike),
        (Caveat::MissingEvents, !old.is_whole() || !new.is_whole()),
        (Caveat::OtherProcessCount, old.processes.len() != new.processes.len()),
    ];
    let caveats = caveats.into_iter().filter(|&(_, holds)| holds).map(|(caveat, _)| caveat).collect();
    Diff {
        basis,
        old: figures(&old, old_step),
        new: figures(&new, new_step),
        step_growth,
        kernel_growth,
        changes,
        caveats,
    }
}

fn figures(side: &Side, step: f64) -> Figures {
    Figures { processes: side.processes.len(), steps: side.steps(), step, breakdown: gpu_time::of(side) }
}

/// The two steps and the growth. They are means, unless a few long steps hide a change that the medians show.
fn step_growth(old: &Side, new: &Side) -> ([f64; 2], f64) {
    let compare = |step: fn(&Steps) -> f64, variance: fn(&Steps) -> f64, floors: f64| {
        let (before, after) = (old.mean(step), new.mean(step));
        is_beyond_noise(after - before, floors * before, old.mean(variance) + new.mean(variance))
            .then(|| ([before, after], (after - before) / before.max(1.0)))
    };
    // A median comes from a histogram, and so is less exact.
    compare(|it| it.step, |it| it.step_variance, 1.0)
        .or_else(|| compare(|it| it.usual_step, |it| it.usual_variance, 2.0))
        .unwrap_or(([old.step(), new.step()], 0.0))
}

/// `variance` is that of the difference.
fn is_beyond_noise(difference: f64, base: f64, variance: f64) -> bool {
    difference.abs() > NOISE * base && difference * difference > STANDARD_ERRORS * STANDARD_ERRORS * variance
}
