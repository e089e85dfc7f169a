//! The tables of what has not ended.

use rocinject_profile::model::{LossKind, Name};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{Summary, Wait};

use super::section::{Layout, Line, MANY_PROCESSES, first_rows, quote, table};
use super::who::{self, Columns};
use crate::analysis::{Activity, Group, Report, Verdict};
use crate::format::shorten::shorten;
use crate::format::text::time;

/// How many of a batch's kernels are named.
const NAMED: usize = 3;
const WIDEST_NAME: usize = 60;

/// Our words, and then the names that they lead up to.
pub struct Phrase {
    words: String,
    names: String,
}

impl Phrase {
    fn new(words: &str, names: &str) -> Self {
        Self { words: words.into(), names: names.into() }
    }

    fn line(self, figures: Vec<String>) -> Line {
        Line { figures, before: self.words, name: self.names, after: String::new() }
    }

    pub fn text(&self, layout: &Layout) -> String {
        format!("{}{}", self.words, quote(&self.names, layout))
    }

    pub fn of_wait(wait: &Wait) -> Self {
        let oldest = wait.oldest;
        if wait.candidates.len() > 1 {
            let names = wait.candidates.iter().map(|work| work.collective.as_ref().unwrap_or(&work.name));
            return Self::new(&format!("one of {}: ", wait.candidates.len()), &some_of(names));
        }
        match &oldest.collective {
            Some(collective) => Self::new("collective ", collective.as_str()),
            None => Self::new(&format!("{} ", oldest.kind.name()), oldest.name.as_str()),
        }
    }

    /// `member` is one of the processes that do this.
    pub fn of_activity(activity: &Activity, member: &Summary) -> Self {
        match activity {
            Activity::In { collective: Some(name), .. } => Self::new("in collective ", name.as_str()),
            Activity::In { kind, name, .. } => Self::new(&format!("in {} ", kind.name()), name.as_str()),
            Activity::InBatch { collectives } if collectives.is_empty() => {
                let waits = Wait::all(&member.unfinished);
                let names = waits.iter().take(1).flat_map(|wait| &wait.candidates).map(|work| &work.name);
                Self::new("in one of: ", &some_of(names))
            }
            Activity::InBatch { collectives } => Self::new("in a batch with ", &some_of(collectives.iter())),
            Activity::Idle { after: Some(name) } => Self::new("idle after kernel ", name.as_str()),
            Activity::Idle { after: None } => Self::new("idle", ""),
            Activity::Running => Self::new("still running", ""),
            Activity::Exited => Self::new("exited", ""),
        }
    }
}

/// The first few distinct names.
fn some_of<'a>(names: impl Iterator<Item = &'a Name>) -> String {
    let mut distinct = Vec::new();
    for name in names.map(Name::as_str) {
        if distinct.contains(&name) {
            continue;
        }
        if distinct.len() == NAMED {
            distinct.push("...");
            break;
        }
        distinct.push(name);
    }
    shorten(&distinct, Some(WIDEST_NAME)).join("; ")
}

/// The ranks of a stalled job, grouped by what they are doing.
pub fn stall(report: &Report, layout: &Layout) -> Vec<String> {
    let Verdict::Stalled(stall) = &report.verdict else { return Vec::new() };
    if stall.is_from_before || report.processes.len() == 1 {
        return Vec::new();
    }
    let line = |Group { activity, members, quiet_for }: &Group| {
        let figures = vec![members.len().to_string(), who::list(report, members), time(*quiet_for)];
        Phrase::of_activity(activity, &report.processes[members[0]].summary).line(figures)
    };
    // The smallest groups say most, so they are the last to be left out.
    let groups: Vec<_> = stall.groups.iter().rev().collect();
    first_rows(&["COUNT", "RANKS", "FOR", "LAST DOING"], &groups, layout, |group| line(group))
}

pub fn unfinished(report: &Report, layout: &Layout) -> Vec<String> {
    let columns = Columns::of(report);
    let most = if report.processes.len() > MANY_PROCESSES { layout.rows } else { usize::MAX };
    let mut order: Vec<_> = report.processes.iter().enumerate().collect();
    order.order_by_key(|(_, process)| !(process.holds_others_up || process.summary.signal().is_some()));
    let (mut lines, mut left_out) = (Vec::new(), 0);
    for (position, process) in order {
        left_out += process.summary.unfinished.len();
        for wait in Wait::all(&process.summary.unfinished).iter().take(layout.rows.min(most - lines.len())) {
            let place = match wait.oldest.gpu {
                Some(gpu) => format!("GPU {gpu}"),
                None if wait.oldest.kind.is_on_gpu() => "GPU".into(),
                None => format!("thread {}", wait.oldest.thread),
            };
            let figures = [&columns.cells[position][..], &[time(wait.oldest.age), place]].concat();
            lines.push(Phrase::of_wait(wait).line(figures));
            left_out -= wait.candidates.len().max(1);
        }
    }
    let mut lines = table(&[&columns.heading[..], &["AGE", "ON", "NOT ENDED"]].concat(), lines, left_out, layout);
    if report.summaries().any(|summary| summary.lost(LossKind::Untracked) > 0) {
        lines.push("More may not have ended: too much was under way to keep track of.".into());
    }
    lines
}
