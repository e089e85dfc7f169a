//! Comparing the ranks of a job, to find the one that holds the others up.

use std::collections::BTreeMap;

use rocinject_core::buffer::text::{Escaped, contains};

use super::hang::Hang;
use super::span::Name;
use super::tables::{align, percent, rest, time};
use super::totals::{Summary, Table, Total};
use crate::ui::json::Object;

/// Parts of the names of the kernels of RCCL, MSCCL and vLLM's own all-reduce.
const COLLECTIVES: [&str; 5] = ["nccl", "rccl", "msccl", "cross_device_reduce", "quickreduce"];
/// A kernel stands out if its mean is this many percent above the median, and this many median deviations.
const SLOWER: u64 = 20;
const DEVIATIONS: u64 = 5;
/// The percentage of its GPU time that a rank must lose to a kernel for that to be listed, and to all of them for
/// the rank to be the straggler.
const LISTED: u64 = 1;
const STRAGGLING: u64 = 5;
/// The percentage of the window that most ranks must spend in collectives, for one that spends half as much to count.
const WAITING: u64 = 10;

/// A collective lasts until the last rank has come, so a long one is the sign of a fast rank.
fn is_collective(name: &Name) -> bool {
    COLLECTIVES.iter().any(|part| contains(&name.text, part.as_bytes()))
}

fn work(summary: &Summary) -> impl Iterator<Item = &Total> {
    summary.totals.table(Table::Kernels).iter().filter(|row| !is_collective(&row.name))
}

/// The time in kernels that are not collectives.
pub fn compute(summary: &Summary) -> u64 {
    work(summary).fold(0, |sum, row| sum.saturating_add(row.time))
}

/// The time in the kernels of collectives or, where none was seen, in RCCL's calls.
pub fn collectives(summary: &Summary) -> u64 {
    let within = |table| {
        let rows = summary.totals.table(table).iter().filter(|row| is_collective(&row.name));
        rows.map(|row| row.time).reduce(u64::saturating_add)
    };
    within(Table::Kernels).or_else(|| within(Table::Calls)).unwrap_or(0)
}

/// A kernel that takes one rank longer than the rest.
struct Slow<'s> {
    summary: &'s Summary,
    row: &'s Total,
    median: u64,
    /// The time that this cost the rank in the window.
    lost: u64,
}

enum Verdict<'s> {
    /// There is nothing to compare.
    None,
    Even,
    /// With the time that it lost.
    Slow(&'s Summary, u64),
    /// The others wait for it. With the median of their time in collectives.
    Awaited(&'s Summary, u64),
    Hung(Hang<'s>),
}

pub struct Comparison<'s> {
    /// The most time lost first.
    slow: Vec<Slow<'s>>,
    verdict: Verdict<'s>,
}

impl<'s> Comparison<'s> {
    pub fn of(summaries: &[&'s Summary]) -> Self {
        if let Some(hang) = Hang::of(summaries) {
            return Self { slow: Vec::new(), verdict: Verdict::Hung(hang) };
        }
        // The two ways of timing a kernel do not compare.
        let key = |summary: &Summary, row: &Total| row.name.digest ^ u64::from(summary.who.is_event_timed);
        let mut means = BTreeMap::<u64, Vec<u64>>::new();
        for summary in summaries {
            work(summary).for_each(|row| means.entry(key(summary, row)).or_default().push(row.time / row.count));
        }
        let is_comparable = means.values().any(|means| means.len() > 1);
        // Each list becomes its median, and the mean above which a rank stands out.
        for means in means.values_mut() {
            let middle = median(means);
            let spread = median(&mut means.iter().map(|mean| mean.abs_diff(middle)).collect::<Vec<_>>());
            let margin = part(middle, SLOWER).max(spread.saturating_mul(DEVIATIONS));
            *means = vec![middle, middle.saturating_add(margin)];
        }
        let (mut slow, mut worst) = (Vec::new(), None);
        for &summary in summaries {
            let (whole, mut all) = (compute(summary), 0u64);
            for row in work(summary) {
                let (mean, bounds) = (row.time / row.count, &means[&key(summary, row)]);
                let lost = mean.saturating_sub(bounds[0]) * row.count;
                if mean > bounds[1] && lost > part(whole, LISTED) {
                    slow.push(Slow { summary, row, median: bounds[0], lost });
                    all = all.saturating_add(lost);
                }
            }
            if all > part(whole, STRAGGLING) && worst.is_none_or(|(_, most)| all > most) {
                worst = Some((summary, all));
            }
        }
        let slow = super::ordered(slow, |slow| !slow.lost);
        let verdict = worst.map(|(summary, lost)| Verdict::Slow(summary, lost)).or_else(|| awaited(summaries));
        Self { slow, verdict: verdict.unwrap_or(if is_comparable { Verdict::Even } else { Verdict::None }) }
    }

    fn straggler(&self) -> Option<&'s Summary> {
        match &self.verdict {
            Verdict::Slow(summary, _) | Verdict::Awaited(summary, _) => Some(summary),
            Verdict::Hung(hang) => hang.odd(),
            Verdict::None | Verdict::Even => None,
        }
    }

    fn slow_in(&self, summary: &Summary) -> impl Iterator<Item = &Slow<'s>> {
        self.slow.iter().filter(move |slow| std::ptr::eq(slow.summary, summary))
    }

    /// A table with at most `limit` rows, and a line that sums it up.
    pub fn lines(&self, limit: usize) -> Vec<String> {
        let row = |Slow { summary, row, median, lost }: &Slow| {
            let (mean, name) = (time(row.time / row.count), Escaped(&row.name.text).to_string());
            [summary.who.label(), time(*lost), mean, time(*median), name].into()
        };
        let heading = ["WHO", "LOST", "MEAN", "MEDIAN", "KERNEL THAT STANDS OUT"];
        let mut lines = align(&heading, self.slow.iter().take(limit).map(row).collect());
        lines.extend(rest(self.slow.len().saturating_sub(limit)));
        lines.push(match &self.verdict {
            Verdict::None => return lines,
            Verdict::Hung(hang) => return hang.lines(limit),
            Verdict::Even => format!("No straggler: no rank loses {STRAGGLING}% of its compute time to slow kernels."),
            Verdict::Slow(summary, lost) => {
                let kernel = self.slow_in(summary).next().map_or(&[][..], |slow| &slow.row.name.text);
                let (who, lost, share) = (summary.who.in_full(), time(*lost), percent(*lost, compute(summary)));
                format!("Straggler: {who} lost {lost}, {share} of its compute time, most of it in {}", Escaped(kernel))
            }
            Verdict::Awaited(summary, usual) => format!(
                "Straggler: {} spent {} in collectives and most ranks {}, so they wait for it. No kernel of it is slow",
                summary.who.in_full(),
                time(collectives(summary)),
                time(*usual)
            ),
        });
        lines
    }

    pub fn fields(&self, summary: &Summary) -> Object {
        let kernel = |slow: &Slow| {
            let object = Object::default().text("name", Some(&slow.row.name.text));
            object.number("mean_ns", Some(slow.row.time / slow.row.count)).number("median_ns", Some(slow.median))
        };
        Object::default()
            .number("compute_ns", Some(compute(summary)))
            .number("collective_ns", Some(collectives(summary)))
            .number("straggler", Some(self.straggler().is_some_and(|found| std::ptr::eq(found, summary))))
            .array("slow_kernels", Some(self.slow_in(summary).map(kernel)))
    }
}

/// The rank that comes last to the collectives, as one with a slow data loader does.
fn awaited<'s>(summaries: &[&'s Summary]) -> Option<Verdict<'s>> {
    let takers = summaries.iter().map(|&summary| (summary, collectives(summary)));
    let times =
        super::ordered(takers.filter(|&(summary, time)| time > 0 && summary.dropped == 0).collect(), |one| one.1);
    let ((summary, least), (other, usual)) = (*times.first()?, *times.get(times.len() / 2)?);
    // A rank that was recorded for less long has less of everything.
    let is_awaited =
        u128::from(least) * u128::from(other.length()) < u128::from(usual / 2) * u128::from(summary.length());
    (is_awaited && usual > part(other.length(), WAITING)).then_some(Verdict::Awaited(summary, usual))
}

/// Of an even number, the lower: of two ranks, the faster is the measure.
fn median(values: &mut [u64]) -> u64 {
    values.sort_unstable();
    values[(values.len() - 1) / 2]
}

fn part(whole: u64, percentage: u64) -> u64 {
    (u128::from(whole) * u128::from(percentage) / 100) as u64
}
