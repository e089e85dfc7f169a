//! A job that makes no progress: its ranks, grouped by what they are doing.

use std::cmp::Reverse;

use rocinject_profile::math::{SECOND, sum};
use rocinject_profile::model::{Kind, Name, SortedMap};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{Summary, Unfinished, Wait};

/// For how long nothing must have moved in a process that waits for something, or whose window shows no GPU work.
const QUIET: u64 = SECOND;
/// The same for one that worked in the window and waits for nothing. It may only be between two requests.
const QUIET_AT_REST: u64 = 10 * SECOND;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// In one kernel, copy, call or range.
    In {
        kind: Kind,
        name: Name,
        is_communication: bool,
        collective: Option<Name>,
    },
    /// In one of several kernels that are reported together. These are the collectives among them.
    InBatch {
        collectives: Vec<Name>,
    },
    Idle {
        after: Option<Name>,
    },
    Running,
    Exited,
}

impl Activity {
    pub fn may_be_collective(&self) -> bool {
        match self {
            Self::In { is_communication, .. } => *is_communication,
            Self::InBatch { collectives } => !collectives.is_empty(),
            _ => false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    pub activity: Activity,
    /// Positions among the report's processes, in order.
    pub members: Vec<usize>,
    /// The least time for which one of them has made no progress.
    pub quiet_for: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stall {
    /// The largest first.
    pub groups: Vec<Group>,
    /// The process that alone does something else than wait like the others.
    pub odd: Option<usize>,
    /// The least time for which a stalled process has made no progress.
    pub quiet_for: u64,
    /// Whether it was like this from the start, so that the recording does not show what the job waits for.
    pub is_from_before: bool,
}

/// What has not ended, and is old enough to be what a process is stuck in. Calls that poll are not.
fn old(summary: &Summary) -> &[Unfinished] {
    &summary.unfinished[..summary.unfinished.partition_point(|span| span.age >= QUIET)]
}

fn has_shown_work(summary: &Summary) -> bool {
    summary.last_kernel.is_some() || summary.unfinished.iter().any(|span| span.kind.is_on_gpu())
}

fn is_quiet(summary: &Summary) -> bool {
    summary.exit.is_none() && summary.process.kinds.contains(Kind::Kernel) && summary.quiet_for >= QUIET
}

fn activity(summary: &Summary) -> Activity {
    if summary.exit.is_some() {
        return Activity::Exited;
    }
    if !is_quiet(summary) {
        return Activity::Running;
    }
    let Some(wait) = Wait::all(old(summary)).into_iter().next() else {
        return Activity::Idle { after: summary.last_kernel.clone() };
    };
    let Unfinished { kind, name, is_communication, collective, .. } = wait.oldest.clone();
    if wait.candidates.is_empty() {
        return Activity::In { kind, name, is_communication, collective };
    }
    let communication = wait.candidates.iter().filter(|work| work.is_communication);
    let mut collectives: Vec<_> =
        communication.map(|work| work.collective.as_ref().unwrap_or(&work.name).clone()).collect();
    collectives.order();
    collectives.dedup();
    Activity::InBatch { collectives }
}

impl Stall {
    pub fn find(summaries: &[&Summary]) -> Option<Self> {
        // A launcher or a helper that has only loaded HIP is idle by nature.
        let has_part = |summary: &Summary| summary.process.rank.is_some() || has_shown_work(summary);
        let is_anyone_known = summaries.iter().any(|summary| has_part(summary));
        let mut members: Vec<_> = summaries.iter().copied().enumerate().collect();
        members.retain(|(_, summary)| summary.process.kinds.contains(Kind::Kernel));
        members.retain(|(_, summary)| has_part(summary) || !is_anyone_known);

        let quiet: Vec<_> = members.iter().map(|&(_, summary)| summary).filter(|summary| is_quiet(summary)).collect();
        let alive = members.iter().filter(|(_, summary)| summary.exit.is_none()).count();
        let waits = |is_kind: fn(Kind) -> bool| quiet.iter().flat_map(|it| old(it)).any(|span| is_kind(span.kind));
        let is_at_rest = |summary: &&Summary| !has_shown_work(summary) || summary.quiet_for >= QUIET_AT_REST;
        let is_stalled = waits(Kind::is_on_gpu)
            || (2 * quiet.len() > alive && waits(Kind::is_call))
            || (quiet.len() == alive && quiet.iter().all(is_at_rest));
        let quiet_for = quiet.iter().map(|summary| summary.quiet_for).min().filter(|_| is_stalled)?;

        let mut by_activity = SortedMap::<Activity, Vec<usize>>::new();
        for &(position, summary) in &members {
            by_activity.entry(activity(summary)).or_default().push(position);
        }
        let group = |(activity, members): (Activity, Vec<usize>)| {
            let quiet_for = members.iter().map(|&position| summaries[position].quiet_for).min().unwrap_or(0);
            Group { activity, members, quiet_for }
        };
        let mut groups: Vec<_> = by_activity.into_iter().map(group).collect();
        groups.order_by_key(|group| Reverse(group.members.len()));
        let is_from_before = members.iter().all(|(_, summary)| !has_shown_work(summary) && old(summary).is_empty());
        let odd = odd_one(&groups).or_else(|| odd_by_counts(&groups, summaries));
        Some(Self { groups, odd, quiet_for, is_from_before })
    }

    pub fn group_of(&self, position: usize) -> Option<&Group> {
        self.groups.iter().find(|group| group.members.binary_search(&position).is_ok())
    }
}

fn odd_one(groups: &[Group]) -> Option<usize> {
    // Of those in a collective and those outside, the first wait for the second, however many there are of each.
    let outside = || groups.iter().filter(|group| !group.activity.may_be_collective());
    let outside_count = sum(outside().map(|group| group.members.len() as u64));
    if outside().count() < groups.len() && outside_count > 0 {
        return outside().next().filter(|_| outside_count == 1).map(|group| group.members[0]);
    }
    match groups {
        [.., others, last] if last.members.len() == 1 && others.members.len() > 1 => {
            // With no collective to show it, nothing says that the others wait for a rank that still runs or has left.
            let waits =
                |group: &Group| !matches!(group.activity, Activity::Idle { .. } | Activity::Running | Activity::Exited);
            (waits(last) || waits(others)).then_some(last.members[0])
        }
        _ => None,
    }
}

/// Counts compare only if every rank's are complete from its start.
fn odd_by_counts(groups: &[Group], summaries: &[&Summary]) -> Option<usize> {
    let [group] = groups else { return None };
    let mut by_counts = SortedMap::<_, Vec<usize>>::new();
    for &position in &group.members {
        let summary = summaries[position];
        if !summary.has_all_collective_calls {
            return None;
        }
        by_counts.entry(&summary.collective_calls).or_default().push(position);
    }
    match by_counts.values().map(Vec::as_slice).collect::<Vec<_>>()[..] {
        [&[odd], [_, _, ..]] | [[_, _, ..], &[odd]] => Some(odd),
        _ => None,
    }
}
