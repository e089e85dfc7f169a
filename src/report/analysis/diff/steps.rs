//! Finding what repeats in both recordings, and counting the steps in each window.

use rocinject_profile::math::{SECOND, sum};
use rocinject_profile::model::{Exit, LossKind, Map, Name, Warning};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{Row, Summary};

use super::Basis;
use crate::analysis::Report;

/// A range with one of these in its name is taken before any other.
const STEP_WORDS: [&str; 2] = ["step", "iter"];
/// A kernel that ran less often than this is a poor clock, and is taken only if there is no other.
const ENOUGH_LAUNCHES: f64 = 8.0;
const STEPS_OF_A_STOP: f64 = 10.0;

pub struct Steps<'r> {
    pub summary: &'r Summary,
    /// How many steps its totals stand for.
    pub count: f64,
    pub step: f64,
    /// Of `step`, as an estimate of the true mean.
    pub step_variance: f64,
    /// The same two for the median step, which a warm-up or a checkpoint does not move.
    pub usual_step: f64,
    pub usual_variance: f64,
    /// Whether the work began or ended inside the window, so that some of the idle time is in no step.
    pub has_idle_ends: bool,
}

/// The processes of one recording that take steps.
pub struct Side<'r> {
    pub processes: Vec<Steps<'r>>,
}

impl Side<'_> {
    pub fn mean(&self, value: impl Fn(&Steps) -> f64) -> f64 {
        self.processes.iter().fold(0.0, |sum, process| sum + value(process)) / self.processes.len().max(1) as f64
    }

    pub fn steps(&self) -> f64 {
        self.mean(|process| process.count)
    }

    pub fn step(&self) -> f64 {
        self.mean(|process| process.step)
    }

    /// In one step.
    pub fn kernel_time(&self) -> f64 {
        self.mean(|process| sum(process.summary.kernels.iter().map(|row| row.total)) as f64 / process.count)
    }

    /// Whether a process that has not finished did no work for many steps, and much of the window, at its end.
    pub fn has_stopped(&self) -> bool {
        self.processes.iter().any(|&Steps { summary, step, .. }| {
            let least = SECOND.max(summary.window.length() / 4).max((STEPS_OF_A_STOP * step) as u64);
            !matches!(summary.exit, Some(Exit::Status(_)))
                && summary.last_kernel.is_some()
                && summary.quiet_for >= least
        })
    }

    /// Whether all the work of every window is known.
    pub fn is_whole(&self) -> bool {
        let hides_work = |warning: &Warning| matches!(warning, Warning::GraphsUntimed | Warning::TraceCutShort);
        self.processes.iter().all(|it| has_true_counts(it.summary) && !it.summary.warnings.iter().any(hides_work))
    }
}

/// Whether so few events were lost within the window that counts still hold.
fn has_true_counts(summary: &Summary) -> bool {
    sum([summary.lost(LossKind::Overwritten), summary.lost(LossKind::Unreported)]) <= summary.events / 100
}

/// What marks a step in both.
pub struct Mark {
    pub basis: Basis,
    key: Name,
    /// Whether a rarer kernel would give another number of steps.
    pub is_ambiguous: bool,
}

pub fn find<'r>(old: &'r Report, new: &'r Report) -> (Option<Mark>, Side<'r>, Side<'r>) {
    let (old, new) = (workers(old), workers(new));
    let can_count = old.iter().chain(&new).all(|summary| has_true_counts(summary));
    let repeated = can_count.then(|| step_range(&old, &new).or_else(|| step_kernel(&old, &new))).flatten();
    let side = |summaries: &[&'r Summary]| {
        let count = |summary: &&'r Summary| match &repeated {
            Some(Mark { basis: Basis::Range(_), key, .. }) => by_row(summary, &summary.ranges, key, true),
            Some(Mark { key, .. }) => by_row(summary, &summary.kernels, key, false),
            None => Some(by_second(summary)),
        };
        Side { processes: summaries.iter().filter_map(count).collect() }
    };
    let (old, new) = (side(&old), side(&new));
    (repeated, old, new)
}

/// Those that ran kernels, or all if none did.
fn workers(report: &Report) -> Vec<&Summary> {
    report.summaries().filter(|summary| report.kernels.is_empty() || !summary.kernels.is_empty()).collect()
}

/// The mean time from one start to the next.
fn period(row: &Row) -> f64 {
    row.last_start.saturating_sub(row.first_start) as f64 / row.count.saturating_sub(1).max(1) as f64
}

/// Whether it repeats through most of the time in which kernels ran.
fn repeats(summary: &Summary, row: &Row) -> bool {
    let covered = period(row) * row.count as f64;
    row.count >= 2 && !row.is_other() && covered > 0.0 && 2.0 * covered >= summary.kernel_window.length() as f64
}

/// The rows that repeat in every process, summed, by their keys.
fn repeated_rows(summaries: &[&Summary], table: fn(&Summary) -> &[Row]) -> Map<Name, Row> {
    let rows = || summaries.iter().flat_map(|it| table(it).iter().filter(move |row| repeats(it, row)));
    let mut processes: Map<&Name, usize> = Map::default();
    rows().for_each(|row| *processes.entry(&row.key).or_default() += 1);
    let everywhere = Row::combine(rows().filter(|row| processes[&row.key] == summaries.len()));
    everywhere.into_iter().map(|row| (row.key.clone(), row)).collect()
}

fn step_range(old: &[&Summary], new: &[&Summary]) -> Option<Mark> {
    let [old, new] = [old, new].map(|summaries| repeated_rows(summaries, |summary| &summary.ranges));
    let is_named_so = |row: &Row| STEP_WORDS.iter().any(|word| row.key.as_str().to_ascii_lowercase().contains(word));
    let shared = new.values().filter(|row| old.contains_key(&row.key));
    let row = shared.max_by_key(|row| (is_named_so(row), row.total, &row.key))?;
    Some(Mark { basis: Basis::Range(row.name.clone()), key: row.key.clone(), is_ambiguous: false })
}

/// The rarest of the kernels whose counts changed in the same proportion, if most kernels did. One whose count changed
/// on its own says nothing of the steps.
fn step_kernel(old: &[&Summary], new: &[&Summary]) -> Option<Mark> {
    struct Counts<'a> {
        row: &'a Row,
        old: f64,
        new: f64,
    }
    let [old_rows, new_rows] = [old, new].map(|summaries| repeated_rows(summaries, |summary| &summary.kernels));
    let counts = |row| {
        let before = old_rows.get(&(row as &Row).key)?;
        Some(Counts { row, old: before.count as f64 / old.len() as f64, new: row.count as f64 / new.len() as f64 })
    };
    let mut shared: Vec<_> = new_rows.values().filter_map(counts).collect();
    shared.order_by(|left, right| (left.new / left.old).total_cmp(&(right.new / right.old)));
    let ratio = shared.get(shared.len() / 2).map(|middle| middle.new / middle.old)?;
    // Either window can hold one step more of one kernel than of another.
    let fewest = shared.iter().map(|counts| counts.old.min(counts.new)).fold(f64::MAX, f64::min);
    let tolerance = (2.0 / fewest).clamp(0.05, 0.3);
    let all = shared.len();
    let (shared, others): (Vec<_>, Vec<_>) =
        shared.into_iter().partition(|counts| (counts.new / counts.old / ratio - 1.0).abs() <= tolerance);
    let order = |counts: &Counts| {
        let count = counts.old.min(counts.new);
        (
            count < ENOUGH_LAUNCHES,
            (count - ENOUGH_LAUNCHES).abs() as u64,
            counts.row.is_communication,
            counts.row.key.clone(),
        )
    };
    let chosen = shared.iter().filter(|_| 2 * shared.len() > all).min_by_key(|counts| order(counts))?;
    // Twice the layers between two collectives look just like twice the steps with half the collectives.
    let is_rival = |it: &Counts| {
        // A window's ends blur a large multiple, but a collective is regular anyway.
        let is_multiple =
            |times: f64| times > 1.9 && (it.row.is_communication || (times - (times + 0.5) as u64 as f64).abs() < 0.1);
        it.old.min(it.new) >= ENOUGH_LAUNCHES && is_multiple(chosen.old / it.old) && is_multiple(chosen.new / it.new)
    };
    let (name, key) = (chosen.row.name.clone(), chosen.row.key.clone());
    Some(Mark { basis: Basis::Kernel(name), key, is_ambiguous: others.iter().any(is_rival) })
}

/// The mean time for which it is known what a GPU did.
fn known_time(summary: &Summary) -> f64 {
    sum(summary.gpus.iter().map(|gpu| gpu.known())) as f64 / summary.gpus.len().max(1) as f64
}

fn by_row<'r>(summary: &'r Summary, rows: &[Row], key: &Name, is_range: bool) -> Option<Steps<'r>> {
    let row = rows.iter().find(|row| row.key == *key)?;
    let step = period(row);
    let (known, active) = (known_time(summary), summary.kernel_window.length() as f64);
    // A window in the middle of a run holds parts of steps at its ends, which the row's count leaves out.
    let is_whole_run = summary.process.is_from_start && summary.exit.is_some();
    let is_within_run = !is_whole_run && active > 0.0 && (known - active).abs() <= step;
    let count = if is_within_run && known > step { known / step } else { row.count as f64 };
    let step_variance = if is_range { row.variance() / row.count as f64 } else { 0.0 };
    let (usual_step, usual_variance) = match row.count as f64 {
        // For a normal distribution, the median's standard error is 0.93 of the quartiles' distance over root n.
        spans @ ENOUGH_LAUNCHES.. if is_range => {
            let (between, spread) = ((step - row.total as f64 / spans).max(0.0), row.spread() as f64);
            (row.median() as f64 + between, spread * spread / spans)
        }
        _ => (step, step_variance),
    };
    Some(Steps { summary, count, step, step_variance, usual_step, usual_variance, has_idle_ends: !is_within_run })
}

fn by_second(summary: &Summary) -> Steps<'_> {
    let known = known_time(summary);
    let is_known = known > 0.0 && has_true_counts(summary) && summary.warnings.is_empty();
    let length = if is_known { known } else { summary.window.length().max(1) as f64 };
    let (step, has_idle_ends) = (SECOND as f64, false);
    Steps {
        summary,
        count: length / step,
        step,
        step_variance: 0.0,
        usual_step: step,
        usual_variance: 0.0,
        has_idle_ends,
    }
}
