//! A job that has stopped: its ranks, grouped by what they were last doing.

use rocinject_abi::ring::Domain;
use rocinject_core::buffer::text::Escaped;
use rocinject_core::sys::clock::Time;

use super::span::{Span, kind};
use super::tables::{align, rest, time};
use super::totals::Summary;

/// How long a rank must have finished nothing to count as stuck.
const STILL: u64 = Time::from_secs(1).0;
/// How many runs of ranks a row names.
const RUNS: usize = 6;

struct Group<'s> {
    doing: String,
    /// In the order of their ranks.
    members: Vec<&'s Summary>,
}

/// The largest group first.
pub struct Hang<'s>(Vec<Group<'s>>);

impl<'s> Hang<'s> {
    /// `None` unless most ranks have finished no kernel for a while, and one of them waits for something.
    pub fn of(summaries: &[&'s Summary]) -> Option<Self> {
        let is_still = |summary: &&&Summary| {
            let is_old = |last: &Span| summary.window.end.saturating_sub(last.event.end) >= STILL;
            summary.who.domains & Domain::Kernel.bit() != 0 && summary.totals.last.as_ref().is_none_or(is_old)
        };
        let waits = |summary: &&Summary| {
            summary.unfinished.iter().any(|span| span.event.domain != Domain::Marker && summary.age(span) >= STILL)
        };
        let still = || summaries.iter().filter(is_still);
        if summaries.len() < 2 || 2 * still().count() <= summaries.len() || !still().any(waits) {
            return None;
        }
        let mut groups: Vec<Group> = Vec::new();
        for summary in summaries {
            let doing = if is_still(&summary) || summary.has_exited { doing(summary) } else { "still running".into() };
            match groups.iter_mut().find(|group| group.doing == doing) {
                Some(group) => group.members.push(summary),
                None => groups.push(Group { doing, members: vec![summary] }),
            }
        }
        let sort = |group: Group<'s>| Group { members: super::by_rank(&group.members), ..group };
        Some(Self(super::ordered(groups.into_iter().map(sort).collect(), |group| !(group.members.len() as u64))))
    }

    /// The one rank that is alone in what it does, if there is just one.
    pub fn odd(&self) -> Option<&'s Summary> {
        match &self.0[..] {
            [.., others, last] if last.members.len() == 1 && others.members.len() > 1 => Some(last.members[0]),
            _ => None,
        }
    }

    pub fn lines(&self, limit: usize) -> Vec<String> {
        let row = |Group { doing, members }: &Group| {
            let since = |summary: &&Summary| match (under_way(summary), &summary.totals.last) {
                (Some(span), _) => summary.age(span),
                (None, last) => {
                    last.as_ref().map_or(summary.length(), |last| summary.window.end.saturating_sub(last.event.end))
                }
            };
            let age = time(members.iter().map(since).min().unwrap_or(0));
            [members.len().to_string(), names(members), age, doing.clone()].into()
        };
        let mut lines = align(&["COUNT", "RANKS", "FOR", "LAST DOING"], self.0.iter().take(limit).map(row).collect());
        lines.extend(rest(self.0.len().saturating_sub(limit)));
        lines.push(match (self.odd(), &self.0[..]) {
            (Some(odd), [.., last]) => format!("Hung: the odd one is {}, {}", odd.who.in_full(), last.doing),
            (_, [_]) => "Hung: every rank is at the same place.".into(),
            _ => "Hung: no one rank is alone; look at the smallest groups.".into(),
        });
        lines
    }
}

/// What holds a rank up: the oldest work on its GPU, or else the innermost call, or else the innermost range.
fn under_way(summary: &Summary) -> Option<&Span> {
    let spans = || summary.unfinished.iter().filter(|span| summary.age(span) >= STILL);
    let on_gpu = spans().find(|span| span.event.domain.is_on_gpu());
    on_gpu.or_else(|| spans().rfind(|span| span.event.domain != Domain::Marker)).or_else(|| spans().next_back())
}

fn doing(summary: &Summary) -> String {
    let what = |span: &Span| format!("{} {}", kind(span.event.domain), Escaped(&span.name.text));
    match (under_way(summary), &summary.totals.last) {
        _ if summary.has_exited => "exited".into(),
        (Some(span), _) => format!("in {}", what(span)),
        (None, Some(last)) => format!("idle after {}", what(last)),
        (None, None) => "idle".into(),
    }
}

/// Such as `0-2,5`. A process with no rank goes by its label.
fn names(members: &[&Summary]) -> String {
    let follows =
        |left: &&Summary, right: &&Summary| left.who.rank.is_some_and(|rank| rank.checked_add(1) == right.who.rank);
    let name = |run: &[&Summary]| match (run[0].who.rank, run.len() as u64 - 1) {
        (None, _) => run[0].who.label(),
        (Some(rank), 0) => rank.to_string(),
        (Some(first), more) => format!("{first}-{}", first.saturating_add(more)),
    };
    let mut runs: Vec<_> = members.chunk_by(follows).take(RUNS + 1).map(name).collect();
    runs.iter_mut().skip(RUNS).for_each(|run| *run = "...".into());
    runs.join(",")
}
